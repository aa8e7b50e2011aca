//! Parses one instruction, other than a call.

use smallvec::SmallVec;
use tenonc_ir::{Access, Op, Ordering, Result, RmwOp, Type, Value};

use super::{Parser, keywords};
use crate::types;

type Values = SmallVec<[Value; 8]>;

impl Parser<'_> {
    /// Returns `NONE` if the instruction has no result and has become nothing.
    pub(super) fn instruction(&mut self) -> Result<Value> {
        let word = self.cursor.word();
        if word.is_empty() {
            return Err(self.cursor.expected("an instruction"));
        }
        let token = self.cursor.advance();
        match word {
            b"load" => self.load(),
            b"store" => self.store(),
            b"br" => self.branch(),
            b"phi" => self.phi(),
            b"call" | b"tail" | b"musttail" | b"notail" | b"invoke" | b"callbr" => self.call(word),
            b"alloca" => self.alloca(),
            b"switch" => self.switch(),
            b"cmpxchg" => self.compare_exchange(),
            b"atomicrmw" => self.atomic_rmw(),
            b"landingpad" => self.landing_pad(),
            b"ret" => {
                let ty = self.ty()?;
                let value = (ty != Type::VOID).then(|| self.value(ty)).transpose()?;
                self.lower().ret(value)
            }
            b"indirectbr" => {
                let address = self.typed_value()?;
                self.cursor.expect(b',')?;
                self.edge_list()?;
                self.lower().indirect_branch(address)
            }
            b"unreachable" => Ok(self.lower().unreachable()),
            b"resume" => self.typed_value().map(|exception| self.lower().resume(exception)),
            b"freeze" => self.typed_value().map(|value| self.lower().freeze(value)),
            b"fence" => self.atomic(Access::default()).map(|access| self.lower().fence(access)),
            b"extractvalue" => {
                let (aggregate, path) = (self.typed_value()?, self.path()?);
                self.lower().extract_value(aggregate, &path)
            }
            b"insertvalue" => {
                let (aggregate, member, path) = (self.typed_value()?, self.next_value()?, self.path()?);
                self.lower().insert_value(aggregate, member, &path)
            }
            b"va_arg" => {
                let list = self.typed_value()?;
                self.cursor.expect(b',')?;
                let ty = self.ty()?;
                self.lower().va_arg(list, ty)
            }
            b"catchswitch" | b"catchpad" | b"cleanuppad" | b"catchret" | b"cleanupret" => {
                Err(self.cursor.blame(token, types::unsupported("exception handling with funclets is")))
            }
            _ => match keywords::operation(word) {
                Some(op) => self.operation(op),
                None => Err(self.cursor.complain(token, "is not an instruction")),
            },
        }
    }

    fn operation(&mut self, op: Op) -> Result<Value> {
        let (flags, predicate) = self.modifiers(op)?;
        let ty = self.value_type()?;
        if op == Op::PtrAdd {
            let (base, mut indices) = (self.next_value()?, Values::new());
            while self.cursor.eat_operand_comma() {
                indices.push(self.typed_value()?);
            }
            return self.lower().element_address(ty, flags, base, &indices);
        }
        let first = self.value(ty)?;
        match op {
            Op::FNeg => self.lower().negate(flags, first),
            Op::ExtractLane => self.next_value().and_then(|lane| self.lower().extract_lane(first, lane)),
            Op::Select | Op::InsertLane | Op::Shuffle => {
                let (second, third) = (self.next_value()?, self.next_value()?);
                match op {
                    Op::Select => self.lower().select(flags, first, second, third),
                    Op::InsertLane => self.lower().insert_lane(first, second, third),
                    _ => self.lower().shuffle(first, second, third),
                }
            }
            _ if op.is_cast() => {
                self.cursor.expect_word("to")?;
                let to = self.ty()?;
                self.lower().cast(op, flags, first, to)
            }
            _ => {
                self.cursor.expect(b',')?;
                let second = self.value(ty)?;
                match op {
                    Op::ICmp | Op::FCmp => self.lower().compare(op, predicate.into(), flags, first, second),
                    _ => self.lower().binary(op, flags, first, second),
                }
            }
        }
    }

    /// The indices of `extractvalue` or `insertvalue`.
    fn path(&mut self) -> Result<SmallVec<[u64; 4]>> {
        let mut path = SmallVec::new();
        while self.cursor.eat_operand_comma() {
            path.push(self.cursor.number()?);
        }
        if path.is_empty() { Err(self.cursor.expected("`,` and an index")) } else { Ok(path) }
    }

    fn phi(&mut self) -> Result<Value> {
        self.modifiers(Op::Param)?;
        let ty = self.value_type()?;
        let phi = self.lower().phi(ty)?;
        let mut has_more = self.cursor.at(b'[');
        while has_more {
            self.cursor.expect(b'[')?;
            let incoming = self.incoming(ty)?;
            self.cursor.expect(b',')?;
            let from = self.block()?;
            self.cursor.expect(b']')?;
            self.lower().add_incoming(from, incoming);
            has_more = self.cursor.eat_operand_comma();
        }
        Ok(phi)
    }

    fn branch(&mut self) -> Result<Value> {
        if self.cursor.word() == b"label" {
            return self.label().and_then(|target| self.lower().jump(target));
        }
        let condition = self.typed_value()?;
        self.cursor.expect(b',')?;
        let if_true = self.label()?;
        self.cursor.expect(b',')?;
        let if_false = self.label()?;
        self.lower().branch(condition, if_true, if_false)
    }

    pub(super) fn edge(&mut self) -> Result<()> {
        self.label().and_then(|target| self.lower().edge(target))
    }

    /// `[label %a, label %b]`
    pub(super) fn edge_list(&mut self) -> Result<()> {
        self.cursor.expect(b'[')?;
        let mut count = 0;
        while self.cursor.has_item(count, b']')? {
            self.edge()?;
            count += 1;
        }
        Ok(())
    }

    fn switch(&mut self) -> Result<Value> {
        let mut args = Values::from_slice(&[self.typed_value()?]);
        self.cursor.expect(b',')?;
        self.edge()?;
        self.cursor.expect(b'[')?;
        while !self.cursor.eat(b']') {
            args.push(self.typed_value()?);
            self.cursor.expect(b',')?;
            self.edge()?;
        }
        self.lower().switch(&args)
    }

    fn landing_pad(&mut self) -> Result<Value> {
        let (ty, is_cleanup, mut clauses) = (self.ty()?, self.cursor.eat_word("cleanup"), Values::new());
        while self.cursor.eat_word("catch") || self.cursor.eat_word("filter") {
            clauses.push(self.typed_value()?);
        }
        self.lower().landing_pad(ty, is_cleanup, &clauses)
    }

    fn alloca(&mut self) -> Result<Value> {
        self.cursor.eat_word("inalloca");
        self.cursor.eat_word("swifterror");
        let (element, mut count, mut align, mut pointer) = (self.ty()?, None, None, Type::PTR);
        while self.cursor.eat_operand_comma() {
            if self.cursor.eat_word("align") {
                align = Some(self.alignment()?);
            } else if self.cursor.word() == b"addrspace" {
                pointer = self.address_space()?;
            } else {
                count = Some(self.typed_value()?);
            }
        }
        let count = count.unwrap_or_else(|| self.lower().number(Type::I32, 1));
        self.lower().alloca(pointer, element, count, align)
    }

    fn volatility(&mut self) -> Access {
        Access::default().with_volatile(self.cursor.eat_word("volatile"))
    }

    fn ordering(&mut self) -> Result<Ordering> {
        self.cursor.keyword(keywords::ordering).ok_or_else(|| self.cursor.expected("an atomic ordering"))
    }

    /// A scope, if there is one, and an ordering.
    fn atomic(&mut self, mut access: Access) -> Result<Access> {
        if self.cursor.eat_word("syncscope") {
            self.cursor.expect(b'(')?;
            let name = self.cursor.bytes()?;
            access =
                access.with_single_thread(*name == *b"singlethread").with_scope(tenonc_ir::Scope::from_name(&name));
            self.cursor.expect(b')')?;
        }
        Ok(access.with_ordering(self.ordering()?))
    }

    /// `, align N`, or what holds for an access to a `ty` without it.
    fn aligned(&mut self, access: Access, ty: Type) -> Result<Access> {
        let align = if self.cursor.eat_operand_comma() {
            self.cursor.expect_word("align")?;
            self.alignment()?
        } else if access.ordering() == Ordering::NotAtomic {
            self.module.types.align(ty).into()
        } else {
            self.module.types.store_size(ty).next_power_of_two()
        };
        Ok(access.with_align_log2(align.trailing_zeros()))
    }

    fn load(&mut self) -> Result<Value> {
        let (is_atomic, access) = (self.cursor.eat_word("atomic"), self.volatility());
        let (ty, address) = (self.ty()?, self.next_value()?);
        let access = if is_atomic { self.atomic(access)? } else { access };
        let access = self.aligned(access, ty)?;
        self.lower().load(ty, address, access)
    }

    fn store(&mut self) -> Result<Value> {
        let (is_atomic, access) = (self.cursor.eat_word("atomic"), self.volatility());
        let (value, address) = (self.typed_value()?, self.next_value()?);
        let access = if is_atomic { self.atomic(access)? } else { access };
        let access = self.aligned(access, self.type_of(value))?;
        self.lower().store(address, value, access)
    }

    fn atomic_rmw(&mut self) -> Result<Value> {
        let access = self.volatility();
        let op = self.cursor.keyword(RmwOp::from_name).ok_or_else(|| self.cursor.expected("an atomic operation"))?;
        let (address, operand) = (self.typed_value()?, self.next_value()?);
        let access = self.atomic(access.with_rmw_op(op))?;
        let access = self.aligned(access, self.type_of(operand))?;
        self.lower().atomic_rmw(address, operand, access)
    }

    fn compare_exchange(&mut self) -> Result<Value> {
        self.cursor.eat_word("weak");
        let access = self.volatility();
        let args = [self.typed_value()?, self.next_value()?, self.next_value()?];
        let (access, on_failure, ty) = (self.atomic(access)?, self.ordering()?, self.type_of(args[1]));
        let access = self.aligned(access, ty)?;
        self.module.types.intern(types::with_success(ty))?;
        self.lower().compare_exchange(args, access, on_failure)
    }
}
