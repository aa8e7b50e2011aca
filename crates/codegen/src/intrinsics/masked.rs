//! `llvm.masked.load` and `llvm.masked.store` of aligned words, which the reader leaves as calls.
//!
//! They go register by register through the target's instructions, if it has any. Otherwise every lane makes its
//! access, and one that the mask leaves out is sent to a scratch slot.

use rustc_hash::FxHashMap;
use tenonc_ir::{Access, Builder, Module, Op, Result, Slot, SymbolId, Type, Value, bail};
use tenonc_isa::{Features, Isa};

use super::{arithmetic, call_plainly};

const PREFIXES: [&str; 2] = ["llvm.masked.load.", "llvm.masked.store."];

pub(super) struct Masked {
    pointer: Type,
    /// Whether each declaration is of a store.
    pub declared: FxHashMap<SymbolId, bool>,
    /// The target's intrinsics by whether they store and by type, with the features that they need.
    instructions: FxHashMap<(bool, Type), (SymbolId, Features)>,
}

impl Masked {
    pub fn new(isa: &Isa, module: &mut Module) -> Self {
        let kind =
            |name: &[u8]| PREFIXES.iter().position(|prefix| name.starts_with(prefix.as_bytes())).map(|at| at == 1);
        let declared = module.symbols.iter().filter_map(|(id, symbol)| Some((id, kind(&symbol.name.0)?)));
        let mut masked =
            Self { pointer: isa.pointer, declared: declared.collect(), instructions: FxHashMap::default() };
        for intrinsic in if masked.declared.is_empty() { &[] } else { &isa.intrinsics[..] } {
            let Some(stores) = kind(intrinsic.name.as_bytes()) else { continue };
            let Some(&ty) = intrinsic.results.first().or(intrinsic.params.last()) else { continue };
            let entry = (super::declare(module, &intrinsic.name), isa[intrinsic.opcode].features);
            masked.instructions.insert((stores, ty), entry);
        }
        masked
    }

    /// Inserts the work of `call` before it, and gives what it loads.
    pub fn replace(
        &self,
        stores: bool,
        features: Features,
        builder: &mut Builder<'_>,
        call: Value,
    ) -> Result<Option<Value>> {
        let (base, mask, vector) = match (stores, &builder.function.args(call)[1..]) {
            (false, &[base, .., mask, vector]) | (true, &[vector, base, .., mask]) => (base, mask, vector),
            _ => bail!("an intrinsic is called with arguments that it does not take"),
        };
        let ty = builder.function.ty(vector);
        if builder.function[call].op != Op::Call {
            bail!("an `invoke` of a masked access is not supported");
        }
        let usable = |lanes: u32| {
            let part = ty.element().by(lanes);
            self.instructions.get(&(stores, part)).filter(|it| it.1 & !features == 0).map(|it| (part, it.0))
        };
        let instruction = (1..=ty.lanes().trailing_zeros()).rev().find_map(|log| usable(1 << log));
        let access = Access::aligned(ty.element().bytes().into());
        let address = |builder: &mut Builder<'_>, lane: u32| {
            let offset = builder.int(self.pointer, (lane * ty.element().bytes()).into());
            builder.binary(Op::PtrAdd, base, offset)
        };
        let mut loaded = arithmetic::constant(builder, ty, 0);
        if let Some((part, symbol)) = instruction {
            let signs = builder.cast(Op::SExt, ty.as_int(), mask);
            for first in (0..ty.lanes()).step_by(part.lanes() as usize) {
                let own = first..first + part.lanes();
                let mut inputs = vec![address(builder, first), shuffle(builder, signs, signs, own.clone())];
                inputs.extend(stores.then(|| shuffle(builder, vector, vector, own.clone())));
                let callee = builder.symbol(Type::PTR, symbol, 0);
                let results = if stores { &[][..] } else { &[part] };
                for result in call_plainly(builder, callee, &inputs, if stores { Type::VOID } else { part }, results) {
                    let repeated = shuffle(builder, result, result, (0..ty.lanes()).map(|lane| lane % part.lanes()));
                    let merged = (0..ty.lanes()).map(|lane| lane + u32::from(own.contains(&lane)) * ty.lanes());
                    loaded = if first == 0 { repeated } else { shuffle(builder, loaded, repeated, merged) };
                }
            }
        } else {
            let slot = builder.function.slots.push(Slot { size: ty.element().bytes().into(), align: access.align() });
            let scratch = builder.function.create(Op::Slot, Type::PTR, &[], slot.0.into());
            for lane in 0..ty.lanes() {
                let (own, number) = (address(builder, lane), builder.int(Type::I32, lane.into()));
                let is_on = builder.inst(Op::ExtractLane, Type::I1, &[mask, number], 0);
                let address = builder.select(is_on, own, scratch);
                if stores {
                    let scalar = builder.inst(Op::ExtractLane, ty.element(), &[vector, number], 0);
                    builder.store(address, scalar, access);
                } else {
                    let scalar = builder.load(ty.element(), address, access);
                    loaded = builder.inst(Op::InsertLane, ty, &[loaded, scalar, number], 0);
                }
            }
        }
        let is_done = builder.function[vector].op == Op::Undef
            || instruction.is_some() && builder.function[vector].op == Op::Const;
        Ok((!stores).then(|| if is_done { loaded } else { builder.select(mask, loaded, vector) }))
    }
}

fn shuffle(builder: &mut Builder<'_>, first: Value, second: Value, lanes: impl Iterator<Item = u32>) -> Value {
    let (lanes, ty): (Vec<u32>, _) = (lanes.collect(), builder.function.ty(first));
    if lanes.iter().copied().eq(0..ty.lanes()) {
        return first;
    }
    let (ty, mask) = (ty.element().by(lanes.len() as u32), builder.function.add_indices(lanes));
    builder.inst(Op::Shuffle, ty, &[first, second], mask)
}
