//! Decodes the record of one instruction. Its operands mostly count back from the number that its result will have.

use tenonc_ir::{Access, Block, CallFlags, Flags, Label, Op, Result, Type, Value, bail};

use super::metadata::{self, Metadata};
use super::stream::Extent;
use super::stream::{self, Operands};
use super::tables::{self, METADATA_PARAM};
use super::{Bitcode, codes};
use crate::constant::{ConstantId, Form};
use crate::lower::{Call, Callee, Incoming, Lowering};
use crate::{attributes, types};

pub mod code {
    pub const DECLARE_BLOCKS: u32 = 1;
    pub const BINARY: u32 = 2;
    pub const CAST: u32 = 3;
    pub const EXTRACT_LANE: u32 = 6;
    pub const INSERT_LANE: u32 = 7;
    pub const SHUFFLE: u32 = 8;
    pub const RETURN: u32 = 10;
    pub const BRANCH: u32 = 11;
    pub const SWITCH: u32 = 12;
    pub const INVOKE: u32 = 13;
    pub const UNREACHABLE: u32 = 15;
    pub const PHI: u32 = 16;
    pub const ALLOCA: u32 = 19;
    pub const LOAD: u32 = 20;
    pub const VA_ARG: u32 = 23;
    pub const EXTRACT_VALUE: u32 = 26;
    pub const INSERT_VALUE: u32 = 27;
    pub const COMPARE: u32 = 28;
    pub const SELECT: u32 = 29;
    pub const INDIRECT_BRANCH: u32 = 31;
    pub const SAME_LOCATION: u32 = 33;
    pub const CALL: u32 = 34;
    pub const LOCATION: u32 = 35;
    pub const FENCE: u32 = 36;
    pub const RESUME: u32 = 39;
    pub const ATOMIC_LOAD: u32 = 41;
    pub const ADDRESS: u32 = 43;
    pub const STORE: u32 = 44;
    pub const ATOMIC_STORE: u32 = 45;
    pub const COMPARE_EXCHANGE: u32 = 46;
    pub const LANDING_PAD: u32 = 47;
    pub const FIRST_FUNCLET: u32 = 48;
    pub const LAST_FUNCLET: u32 = 52;
    pub const OPERAND_BUNDLE: u32 = 55;
    pub const NEGATE: u32 = 56;
    pub const CALL_BRANCH: u32 = 57;
    pub const FREEZE: u32 = 58;
    pub const ATOMIC_RMW: u32 = 59;
    pub const BLOCK_ADDRESS_USERS: u32 = 60;
    pub const FIRST_DEBUG_RECORD: u32 = 61;
    pub const LAST_DEBUG_RECORD: u32 = 66;
}

pub struct Decoder<'a> {
    pub file: &'a Bitcode,
    pub lower: Lowering<'a>,
    /// The number of the first argument.
    pub first_local: u32,
    pub args: &'a mut Vec<Value>,
    /// What each instruction has become, for its metadata to find.
    pub instructions: &'a mut Vec<Value>,
    /// Operand bundles have come for the next call.
    pub has_bundles: bool,
    pub debug: Option<Box<super::debug::Reader>>,
    /// The function's own metadata, until an argument needs it indexed.
    pub unindexed: Option<Extent>,
    pub metadata: metadata::Index,
}

impl Decoder<'_> {
    #[inline]
    pub fn record(&mut self, code: u32, mut operands: Operands<'_>) -> Result<()> {
        use code::*;
        match code {
            LOCATION | SAME_LOCATION | FIRST_DEBUG_RECORD..=LAST_DEBUG_RECORD => self.debug_record(code, operands.0),
            OPERAND_BUNDLE => self.has_bundles = true,
            // Other functions take addresses of this one's blocks, and only their bodies say of which.
            BLOCK_ADDRESS_USERS => {
                (1..self.lower.function.block_count() as u32)
                    .try_for_each(|block| self.lower.label_block(Label(block)))?;
            }
            _ => {
                if self.lower.state.block.index() >= self.lower.function.block_count() {
                    bail!("an instruction follows the last block");
                }
                if let Some(debug) = &mut self.debug {
                    debug.position = (self.lower.state.block, Value(self.lower.function.values.len() as u32));
                }
                let value = self.instruction(code, &mut operands)?;
                self.instructions.push(value);
                if let Some(inst) = self.lower.function.values.get(value) {
                    if inst.ty != Type::VOID {
                        self.lower.state.locals.push(value);
                    }
                    // The code decides, since an instruction may stand for an operand that is an `invoke`.
                    let ends_block = matches!(
                        code,
                        RETURN | BRANCH | SWITCH | INVOKE | UNREACHABLE | INDIRECT_BRANCH | RESUME | CALL_BRANCH
                    );
                    self.lower.state.block.0 += u32::from(ends_block);
                }
            }
        }
        Ok(())
    }

    /// The number that the next result will have.
    #[inline(always)]
    pub fn next_id(&self) -> u32 {
        self.first_local + self.lower.state.locals.len() as u32
    }

    #[inline(always)]
    fn relative(&self, operands: &mut Operands<'_>) -> Result<u32> {
        Ok(self.next_id().wrapping_sub(operands.next()? as u32))
    }

    /// A value that has been defined already.
    #[inline(always)]
    fn earlier(&mut self, id: u32) -> Result<Value> {
        match self.lower.state.defined(id.wrapping_sub(self.first_local)) {
            Some(value) => Ok(value),
            None => self.lower.constant(ConstantId(id)),
        }
    }

    /// An operand that is followed by its type if it is not defined yet.
    #[inline(always)]
    fn value(&mut self, operands: &mut Operands<'_>) -> Result<Value> {
        let id = self.relative(operands)?;
        if id < self.next_id() {
            return self.earlier(id);
        }
        let ty = self.ty(operands)?;
        self.lower.placeholder(id - self.first_local, ty)
    }

    /// An operand whose type the instruction implies.
    #[inline(always)]
    fn value_of(&mut self, ty: Type, operands: &mut Operands<'_>) -> Result<Value> {
        let id = self.relative(operands)?;
        if id < self.next_id() { self.earlier(id) } else { self.lower.placeholder(id - self.first_local, ty) }
    }

    /// Two operands of the same type.
    #[inline(always)]
    fn pair(&mut self, operands: &mut Operands<'_>) -> Result<(Value, Value)> {
        let first = self.value(operands)?;
        Ok((first, self.value_of(self.lower.ty(first), operands)?))
    }

    #[inline(always)]
    fn ty(&self, operands: &mut Operands<'_>) -> Result<Type> {
        self.file.types.get(operands.next()?)
    }

    #[inline(always)]
    fn block(&self, operands: &mut Operands<'_>) -> Result<Block> {
        match operands.next()? {
            index if index < self.lower.function.block_count() as u64 => Ok(Block(index as u32)),
            index => Err(tables::unknown("block", index)),
        }
    }

    fn edge(&mut self, operands: &mut Operands<'_>) -> Result<()> {
        self.lower.edge(self.block(operands)?)
    }

    /// The instructions that most of a program consists of.
    #[inline(always)]
    fn instruction(&mut self, code: u32, operands: &mut Operands<'_>) -> Result<Value> {
        use code::*;
        match code {
            LOAD | ATOMIC_LOAD => {
                let (address, ty) = (self.value(operands)?, self.ty(operands)?);
                self.lower.load(ty, address, access(self.file, operands, code == ATOMIC_LOAD)?)
            }
            STORE | ATOMIC_STORE => {
                let (address, value) = (self.value(operands)?, self.value(operands)?);
                self.lower.store(address, value, access(self.file, operands, code == ATOMIC_STORE)?)
            }
            ADDRESS => {
                let (flags, source) = (codes::address_flags(operands.next()?), self.ty(operands)?);
                let base = self.value(operands)?;
                self.args.clear();
                while !operands.is_empty() {
                    let index = self.value(operands)?;
                    self.args.push(index);
                }
                self.lower.element_address(source, flags, base, self.args)
            }
            BINARY => {
                let (left, right) = self.pair(operands)?;
                let (op, flags) = codes::binary(operands.next()?, self.lower.ty(left), operands.or_zero())?;
                self.lower.binary(op, flags, left, right)
            }
            CAST => {
                let (value, ty) = (self.value(operands)?, self.ty(operands)?);
                let (op, flags) = codes::cast(operands.next()?, operands.or_zero())?;
                self.lower.cast(op, flags, value, ty)
            }
            COMPARE => {
                let (left, right) = self.pair(operands)?;
                let (op, predicate) = codes::comparison(operands.next()?);
                let flags = if op == Op::FCmp { codes::fast_math(operands.or_zero()) } else { Flags::empty() };
                self.lower.compare(op, predicate, flags, left, right)
            }
            BRANCH => {
                let first = self.block(operands)?;
                if operands.is_empty() {
                    return self.lower.jump(first);
                }
                let (second, condition) = (self.block(operands)?, self.value_of(Type::I1, operands)?);
                self.lower.branch(condition, first, second)
            }
            PHI => self.phi(operands),
            CALL | INVOKE | CALL_BRANCH => self.call(code, operands),
            _ => self.rarer_instruction(code, operands),
        }
    }

    #[inline(never)]
    fn rarer_instruction(&mut self, code: u32, operands: &mut Operands<'_>) -> Result<Value> {
        use code::*;
        match code {
            SELECT => {
                let ((if_true, if_false), condition) = (self.pair(operands)?, self.value(operands)?);
                self.lower.select(codes::fast_math(operands.or_zero()), condition, if_true, if_false)
            }
            NEGATE => {
                let (value, _operator) = (self.value(operands)?, operands.next()?);
                self.lower.negate(codes::fast_math(operands.or_zero()), value)
            }
            FREEZE => self.value(operands).map(|value| self.lower.freeze(value)),
            EXTRACT_LANE => {
                let (vector, lane) = (self.value(operands)?, self.value(operands)?);
                self.lower.extract_lane(vector, lane)
            }
            INSERT_LANE => {
                let vector = self.value(operands)?;
                let (element, lane) =
                    (self.value_of(self.lower.ty(vector).element(), operands)?, self.value(operands)?);
                self.lower.insert_lane(vector, element, lane)
            }
            SHUFFLE => {
                let ((first, second), mask) = (self.pair(operands)?, self.value(operands)?);
                self.lower.shuffle(first, second, mask)
            }
            EXTRACT_VALUE => {
                let aggregate = self.value(operands)?;
                self.lower.extract_value(aggregate, operands.0)
            }
            INSERT_VALUE => {
                let (aggregate, member) = (self.value(operands)?, self.value(operands)?);
                self.lower.insert_value(aggregate, member, operands.0)
            }
            ALLOCA => self.alloca(operands),
            VA_ARG => {
                let list = self.value_of(self.ty(operands)?, operands)?;
                self.lower.va_arg(list, self.ty(operands)?)
            }
            FENCE => Ok(self.lower.fence(atomic(self.file, Access::default(), operands)?)),
            ATOMIC_RMW => {
                let (address, operand) = (self.value(operands)?, self.value(operands)?);
                let access = Access::default().with_rmw_op(codes::rmw_op(operands.next()?)?);
                let access = atomic(self.file, access.with_volatile(operands.next()? != 0), operands)?;
                self.lower.atomic_rmw(address, operand, aligned(access, operands)?)
            }
            COMPARE_EXCHANGE => {
                let (address, (expected, new)) = (self.value(operands)?, self.pair(operands)?);
                let access = atomic(self.file, Access::default().with_volatile(operands.next()? != 0), operands)?;
                let (on_failure, _is_weak) = (codes::ordering(operands.next()?)?, operands.next()?);
                self.lower.compare_exchange([address, expected, new], aligned(access, operands)?, on_failure)
            }
            RETURN => {
                let value = if operands.is_empty() { None } else { Some(self.value(operands)?) };
                self.lower.ret(value)
            }
            SWITCH => self.switch(operands),
            INDIRECT_BRANCH => {
                let address = self.value_of(self.ty(operands)?, operands)?;
                while !operands.is_empty() {
                    self.edge(operands)?;
                }
                self.lower.indirect_branch(address)
            }
            UNREACHABLE => Ok(self.lower.unreachable()),
            RESUME => self.value(operands).map(|exception| self.lower.resume(exception)),
            LANDING_PAD => {
                let (ty, is_cleanup) = (self.ty(operands)?, operands.next()? != 0);
                self.args.clear();
                for _ in 0..operands.next()? {
                    let (_is_filter, clause) = (operands.next()?, self.value(operands)?);
                    self.args.push(clause);
                }
                self.lower.landing_pad(ty, is_cleanup, self.args)
            }
            FIRST_FUNCLET..=LAST_FUNCLET => Err(types::unsupported("exception handling with funclets is")),
            _ => Err(tables::unknown("kind of instruction", code.into())),
        }
    }

    fn phi(&mut self, operands: &mut Operands<'_>) -> Result<Value> {
        let phi = self.lower.phi(self.ty(operands)?)?;
        // An operand that is left over holds fast-math flags.
        while operands.0.len() >= 2 {
            let id = self.next_id().wrapping_sub(stream::signed(operands.next()?) as u32);
            let incoming = if id < self.next_id() {
                Incoming::Value(self.earlier(id)?)
            } else {
                Incoming::Local(id - self.first_local)
            };
            self.lower.add_incoming(self.block(operands)?, incoming);
        }
        Ok(phi)
    }

    fn alloca(&mut self, operands: &mut Operands<'_>) -> Result<Value> {
        let (element, count_type, id) = (self.ty(operands)?, self.ty(operands)?, operands.next()? as u32);
        let count = if id < self.next_id() {
            self.earlier(id)?
        } else {
            self.lower.placeholder(id - self.first_local, count_type)?
        };
        // Three flags lie in the middle of the alignment.
        let packed = operands.next()?;
        let align = codes::alignment(packed & 0x1f | packed >> 3 & 0xe0)?;
        let pointer = types::pointer(operands.optional().unwrap_or(self.file.alloca_address_space))?;
        self.lower.alloca(pointer, element, count, align)
    }

    fn switch(&mut self, operands: &mut Operands<'_>) -> Result<Value> {
        let value = self.value_of(self.ty(operands)?, operands)?;
        self.args.clear();
        self.args.push(value);
        self.edge(operands)?;
        while let Some(case) = operands.optional() {
            self.args.push(self.lower.constant(ConstantId(case as u32))?);
            self.edge(operands)?;
        }
        self.lower.switch(self.args)
    }

    fn call(&mut self, code: u32, operands: &mut Operands<'_>) -> Result<Value> {
        const TAIL: u64 = 1;
        const MUST_TAIL: u64 = 1 << 14;
        const HAS_FAST_MATH: u64 = 1 << 17;
        const CONVENTION: u64 = 0x3ff;

        let file = self.file;
        let (attributes, details) = (file.attributes.get(operands.next()?)?, operands.next()?);
        let (mut flags, mut fast_math) = (CallFlags::empty(), Flags::empty());
        let (op, convention) = match code {
            code::CALL => {
                flags.set(CallFlags::TAIL, details & (TAIL | MUST_TAIL) != 0);
                flags.set(CallFlags::MUST_TAIL, details & MUST_TAIL != 0);
                if details & HAS_FAST_MATH != 0 {
                    fast_math = codes::fast_math(operands.next()?);
                }
                (Op::Call, details >> 1)
            }
            code::INVOKE => {
                self.edge(operands)?;
                self.edge(operands)?;
                (Op::Invoke, details)
            }
            _ => {
                self.edge(operands)?;
                (0..operands.next()?).try_for_each(|_| self.edge(operands))?;
                (Op::CallBranch, details >> 1)
            }
        };
        let ty = file.types.function(operands.next()?)?;
        flags.set(CallFlags::VARIADIC, ty.variadic);
        let callee = self.callee(operands)?;

        self.args.clear();
        if let (true, Op::Call, &Callee::Direct(symbol, ..)) = (callee.is_ignored(), op, &callee) {
            self.debug_call(&self.lower.module.symbols[symbol].name.0, operands.0);
        } else {
            for &param in &ty.params {
                let arg = if param == METADATA_PARAM {
                    self.metadata_argument(operands)?
                } else {
                    let arg = self.value_of(param, operands)?;
                    types::expect(self.lower.ty(arg), param)?;
                    arg
                };
                self.args.push(arg);
            }
            while ty.variadic && !operands.is_empty() {
                let arg = self.value(operands)?;
                self.args.push(arg);
            }
        }
        let call = Call {
            op,
            result: ty.result,
            args: self.args,
            fixed_params: ty.params.len() as u32,
            attributes,
            convention: attributes::convention(convention & CONVENTION),
            flags,
            fast_math,
            has_bundles: std::mem::take(&mut self.has_bundles),
        };
        self.lower.call(callee, &call)
    }

    #[cold]
    fn metadata_argument(&mut self, operands: &mut Operands<'_>) -> Result<Value> {
        let (file, id) = (self.file, self.relative(operands)?.into());
        if let Some(extent) = self.unindexed.take() {
            self.metadata.read(&file.bytes, &mut file.block(extent), extent)?;
        }
        let string = Metadata::new(file, &self.metadata).word(id);
        Ok(self.lower.metadata_argument(string))
    }

    #[inline]
    fn callee(&mut self, operands: &mut Operands<'_>) -> Result<Callee> {
        let id = ConstantId(self.relative(&mut Operands(operands.0))?);
        let pool = if id.0 < self.first_local { self.lower.constants.module } else { self.lower.constants.function };
        let callee = match pool.get(id).map(|constant| (constant.form, constant.ty)) {
            Some((Form::Symbol(symbol), ty)) => Callee::Direct(symbol, ty, self.file.intrinsics[symbol]),
            Some((Form::Asm(index), _)) => Callee::Asm(pool.asms[index as usize].clone()),
            _ => return self.value(operands).map(Callee::Indirect),
        };
        operands.next()?;
        Ok(callee)
    }
}

/// The operands that end a load or a store.
#[inline(always)]
fn access(file: &Bitcode, operands: &mut Operands<'_>, is_atomic: bool) -> Result<Access> {
    let access = aligned(Access::default(), operands)?.with_volatile(operands.next()? != 0);
    if is_atomic { atomic(file, access, operands) } else { Ok(access) }
}

#[inline(always)]
fn aligned(access: Access, operands: &mut Operands<'_>) -> Result<Access> {
    Ok(access.with_align_log2(codes::alignment(operands.next()?)?.unwrap_or(1).trailing_zeros()))
}

/// An ordering and a scope.
fn atomic(file: &Bitcode, access: Access, operands: &mut Operands<'_>) -> Result<Access> {
    let (ordering, number) = (codes::ordering(operands.next()?)?, operands.next()?);
    let scope = file.scopes.get(number as usize).copied().unwrap_or_default();
    Ok(access.with_ordering(ordering).with_single_thread(number == 0).with_scope(scope))
}
