//! Memory, as what it held at first and the stores since. Any two addresses may be the same, unless one is private.

use tenonc_ir::{Access, IntPredicate, Op, RmwOp, Type, eval};

use crate::term::{Domain, Kind, Term, Terms, Typed};

#[derive(Clone, Copy)]
pub struct Store {
    pub address: Term,
    pub value: Typed,
}

#[derive(Default)]
pub struct Memory {
    pub is_big_endian: bool,
    /// What has been read of the first contents. Nothing ties together cells that have different bases.
    cells: Vec<Store>,
    /// The addresses of constants and of scratch space.
    private: Vec<Term>,
}

/// An address as a sorted sum of terms, and a constant.
fn split(terms: &Terms, address: Term) -> (Vec<Term>, i128) {
    let (mut base, mut offset, mut pending) = (Vec::new(), 0, vec![address]);
    let number = |term: Term| terms.as_constant(term).map(|bits| eval::signed(bits, terms.width(term)));
    while let Some(term) = pending.pop() {
        match (terms.kind(term), number(term)) {
            (_, Some(number)) => offset += number,
            (Kind::Apply(Op::Add, _, _, args), _) => pending.extend([args[0].1, args[1].1]),
            _ => base.push(term),
        }
    }
    base.sort();
    (base, offset)
}

impl Memory {
    /// A new address that overlaps no other.
    pub fn reserve(&mut self, terms: &mut Terms, pointer: Type, contents: Option<Typed>) -> Term {
        let address = terms.any("a private address", pointer);
        self.private.push(address);
        self.cells.extend(contents.map(|value| Store { address, value }));
        address
    }

    pub fn is_private(&self, terms: &Terms, address: Term) -> bool {
        split(terms, address).0.iter().any(|term| self.private.contains(term))
    }

    /// The `bytes` that are `offset` into a value in memory.
    fn part(&self, terms: &mut Terms, (ty, bits): Typed, offset: u32, bytes: u32) -> Term {
        let whole = terms.resize(bits, 8 * ty.bytes(), false);
        terms.slice(whole, 8 * if self.is_big_endian { ty.bytes() - bytes - offset } else { offset }, 8 * bytes)
    }

    pub fn load(&mut self, terms: &mut Terms, stores: &[Store], address: Term, ty: Type) -> Term {
        let ((base, start), bytes) = (split(terms, address), ty.bytes());
        let layers: Vec<Store> = self.cells.iter().chain(stores).copied().collect();
        for (position, store) in layers.into_iter().enumerate().rev() {
            let ((other_base, other_start), is_cell) = (split(terms, store.address), position < self.cells.len());
            let (distance, size) = (start - other_start, i128::from(store.value.0.bytes()));
            let is_apart = match other_base == base {
                true => distance >= size || distance + i128::from(bytes) <= 0,
                false => is_cell || self.is_private(terms, address) || self.is_private(terms, store.address),
            };
            if is_apart {
                continue;
            }
            let loaded = if other_base == base && distance >= 0 && distance + i128::from(bytes) <= size {
                self.part(terms, store.value, distance as u32, bytes)
            } else if bytes > 1 {
                self.load_bytes(terms, stores, address, bytes)
            } else {
                let earlier = self.load(terms, &stores[..position - self.cells.len()], address, Type::I8);
                let distance = terms.binary(Op::Sub, address, store.address);
                (0..size as u32).fold(earlier, |otherwise, offset| {
                    let is_here = terms.compare_with(IntPredicate::Eq, distance, offset.into());
                    let byte = self.part(terms, store.value, offset, 1);
                    terms.select(is_here, byte, otherwise)
                })
            };
            return terms.slice(loaded, 0, ty.bits());
        }
        let name = |term: &Term| match *terms.kind(*term) {
            Kind::Unknown(number) => terms.unknowns[number].name.clone(),
            _ => "...".to_owned(),
        };
        let place: Vec<String> = base.iter().map(name).chain((start != 0).then(|| start.to_string())).collect();
        let bits = terms.any(format!("load<{ty}>({})", place.join(" + ")), ty);
        self.cells.push(Store { address, value: (ty, bits) });
        bits
    }

    fn load_bytes(&mut self, terms: &mut Terms, stores: &[Store], address: Term, count: u32) -> Term {
        let byte = |offset: u32| {
            let place = terms.with_number(Op::Add, address, offset.into());
            self.load(terms, stores, place, Type::I8)
        };
        let mut bytes: Vec<Term> = (0..count).map(byte).collect();
        if self.is_big_endian {
            bytes.reverse();
        }
        terms.join_all(&bytes)
    }

    /// What an access gives after `stores`, and what it stores itself. There is one thread, so fences do nothing.
    pub fn access(
        &mut self,
        terms: &mut Terms,
        stores: &[Store],
        (op, access): (Op, Access),
        ty: Type,
        args: &[Typed],
    ) -> (Term, Option<Store>) {
        let old = if ty == Type::VOID { terms.truth(false) } else { self.load(terms, stores, args[0].1, ty) };
        let value = match op {
            Op::Store => args[1],
            Op::AtomicRmw => (ty, updated(terms, access.rmw_op(), (ty, old), args[1])),
            Op::CmpXchg => {
                let is_expected = terms.compare(IntPredicate::Eq, old, args[1].1);
                (ty, terms.select(is_expected, args[2].1, old))
            }
            _ => return (old, None),
        };
        (old, Some(Store { address: args[0].1, value }))
    }
}

fn updated(terms: &mut Terms, update: RmwOp, old: Typed, operand: Typed) -> Term {
    let op = match update {
        RmwOp::Exchange => return operand.1,
        RmwOp::SMax => Some(Op::SMax),
        RmwOp::SMin => Some(Op::SMin),
        _ => Op::from_name(update.name()),
    };
    match op {
        Some(op) => terms.apply(op, 0, old.0, &[old, operand]),
        None => terms.unknown(format!("the atomic `{update}`"), old.0.bits(), Domain::Opaque),
    }
}
