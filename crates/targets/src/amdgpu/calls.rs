//! The calling convention, which is LLVM's. Arguments go word by word in `v0` to `v30` and then on the stack, which
//! grows upward. A frame starts with the arguments that came on the stack, and those that go out lie just above it.
//!
//! All of that is spelled out in the IR, so selection sees only words that have their registers already.

use smallvec::SmallVec;
use tenonc_codegen::calls::{Abi, Assignment, Conventions, Letter, Location, moves, pointee_layout};
use tenonc_codegen::frame::{self, Frames};
use tenonc_codegen::lanes::{Lanes, join, rewrite_operands, split_block, word_of};
use tenonc_codegen::prepare::Replacements;
use tenonc_codegen::select::Site;
use tenonc_ir::{
    Access, Block, Bodies, Builder, Convention, Error, Flags, Function, IntPredicate, Module, Op, Param, ParamFlags,
    Result, Span, SymbolId, Type, Types, Value, bail,
};
use tenonc_isa::{Isa, Opcode, PhysReg};
use tenonc_mir::{Address, VReg};

use super::inputs::{add_param, convert};
use super::survey::Survey;
use super::{Gpu, KERNEL, PRIVATE, RETURN_ADDRESS, STACK_POINTER, V0, at_start, callee, instructions, with_constant};

pub(super) const STACK_ALIGN: u32 = 16;
/// What each lane can have of private memory.
pub(super) const MOST_STACK_BYTES: u64 = (1 << 18) - 16;
const ARGUMENT_REGISTERS: u16 = 31;
const RESULT_REGISTERS: u16 = 32;

#[derive(Clone, Copy, PartialEq)]
enum Home {
    Register(u16),
    Stack(u32),
}

/// Where one parameter's words go.
#[derive(Clone, Default)]
struct Route {
    words: SmallVec<[Home; 2]>,
    /// It is the upper half of the word that the parameter before it began.
    is_upper: bool,
}

/// Gives the routes of the parameters that have no register yet, and the bytes of stack that they take.
fn route(types: &Types, params: &[Param], registers: u16) -> Result<(Vec<Route>, u32)> {
    let (mut free, mut bytes, mut lanes_left) = (V0..V0 + registers, 0u64, 0);
    let mut routes = Vec::<Route>::new();
    for param in params {
        if param.flags.intersects(ParamFlags::UNSUPPORTED | ParamFlags::IN_REGISTER) {
            bail!("parameter attributes such as `inreg` and `inalloca` are not supported on this target");
        }
        let mut take_stack = |size: u64, align: u32| {
            let offset = bytes.next_multiple_of(align.max(4).into());
            bytes = (offset + size).min(MOST_STACK_BYTES + 1);
            Home::Stack(offset as u32)
        };
        let is_packed = param.whole.is_vector() && param.whole.element_bits() == 16;
        lanes_left = if is_packed && lanes_left == 0 { param.whole.lanes() } else { lanes_left };
        let mut route =
            Route { is_upper: is_packed && (param.whole.lanes() - lanes_left) % 2 == 1, ..Route::default() };
        lanes_left -= u32::from(is_packed);
        if param.flags.contains(ParamFlags::BY_VALUE) {
            let (size, align) = pointee_layout(types, param);
            route.words.push(take_stack(size, align));
        } else if route.is_upper {
            route.words.clone_from(&routes[routes.len() - 1].words);
        } else if param.register().is_none() {
            let homes =
                (0..param.ty.bits().div_ceil(32)).map(|_| free.next().map_or_else(|| take_stack(4, 4), Home::Register));
            route.words.extend(homes);
        }
        routes.push(route);
    }
    Ok((routes, bytes as u32))
}

fn stack_access(align: u32) -> Access {
    Access::aligned(align.into()).with_address_space(PRIVATE)
}

fn offset_from(builder: &mut Builder<'_>, base: Value, offset: u32) -> Value {
    if let Some(start) = builder.function.as_unsigned(base) {
        return builder.int(Type::I32, start as i64 + i64::from(offset));
    }
    let offset = builder.int(Type::I32, offset.into());
    builder.binary_with(Op::Add, Flags::POINTER, base, offset)
}

/// Puts values together from their words.
fn receive(builder: &mut Builder<'_>, param: &Param, route: &Route, words: &[Value]) -> Value {
    let mut bits = join(builder, words);
    if route.is_upper {
        bits = with_constant(builder, Op::LShr, bits, 16);
    }
    bits = convert(builder, Op::Trunc, param.ty.as_int(), bits);
    convert(builder, Op::Bitcast, param.ty, bits)
}

/// Takes values apart. Gives what goes in registers, each with its parameter, and stores the rest.
fn send(types: &Types, builder: &mut Builder<'_>, values: &[Value], params: &[Param], registers: u16) -> Result<Sent> {
    let ((routes, bytes), mut words) = (route(types, params, registers)?, Vec::<(Home, Value)>::new());
    let (mut sent, top) =
        (Sent { bytes, ..Sent::default() }, (bytes > 0).then(|| builder.inst(Op::StackSave, Type::I32, &[], 0)));
    for ((&value, param), route) in values.iter().zip(params).zip(routes) {
        if param.register().is_some() {
            sent.push(value, *param);
        } else if let (true, Home::Stack(start), Some(top)) =
            (param.flags.contains(ParamFlags::BY_VALUE), route.words[0], top)
        {
            let (size, align) = pointee_layout(types, param);
            let step = 1 << (size as u32 | align | 4).trailing_zeros();
            for offset in (0..size.min(MOST_STACK_BYTES) as u32).step_by(step as usize) {
                let (from, to) = (offset_from(builder, value, offset), offset_from(builder, top, start + offset));
                let piece = builder.load(Type::int(8 * step), from, stack_access(step));
                builder.store(to, piece, stack_access(step));
            }
        } else {
            let mut bits = convert(builder, Op::Bitcast, param.ty.as_int(), value);
            if param.ty.bits() < 32 {
                bits = builder.cast(
                    if param.flags.contains(ParamFlags::SIGN_EXTEND) { Op::SExt } else { Op::ZExt },
                    Type::I32,
                    bits,
                );
            }
            match words.last_mut().filter(|_| route.is_upper) {
                Some((_, word)) => {
                    let [lower, upper] = [(Op::And, *word, 0xffff), (Op::Shl, bits, 16)]
                        .map(|(op, it, n)| with_constant(builder, op, it, n));
                    *word = builder.binary(Op::Or, lower, upper);
                }
                None => words.extend((0..).zip(route.words).map(|(index, home)| (home, word_of(builder, bits, index)))),
            }
        }
    }
    for (home, word) in words {
        match home {
            Home::Register(number) => sent.push(word, Param::in_register(Type::I32, number)),
            Home::Stack(offset) => {
                let address = offset_from(builder, top.unwrap_or_default(), offset);
                builder.store(address, word, stack_access(4));
            }
        }
    }
    Ok(sent)
}

#[derive(Default)]
struct Sent {
    values: Vec<Value>,
    params: Vec<Param>,
    bytes: u32,
}

impl Sent {
    fn push(&mut self, value: Value, param: Param) {
        self.values.push(value);
        self.params.push(param);
    }
}

impl Gpu {
    /// Returns the bytes of the frame so far.
    pub(super) fn place_arguments(&self, module: &Module, function: &mut Function) -> Result<u32> {
        let (types, mut replacements) = (&module.types, Replacements::default());
        let (body, results) = (instructions(function), function.signature.results.clone());
        let (frame, return_address, incoming) = match function.signature.convention {
            KERNEL => (function.constant(Type::I32, 0), None, 0),
            _ => enter(types, function, &mut replacements)?,
        };
        let mut outgoing = 0;
        function.signature.results =
            return_address.map(|_| Param::in_register(Type::I64, RETURN_ADDRESS)).into_iter().collect();
        for value in body {
            let origin = function[value].origin;
            if let (Op::Return, Some(address)) = (function[value].op, return_address) {
                let values = function.args(value).to_vec();
                let mut sent = send(types, &mut Builder::before(function, value), &values, &results, RESULT_REGISTERS)?;
                sent.push(address, Param::in_register(Type::I64, RETURN_ADDRESS));
                function.set_args(value, &sent.values);
                function.signature.results = sent.params;
            } else if function[value].op == Op::Call {
                outgoing =
                    outgoing.max(self.call(module, function, value, &mut replacements).map_err(|it| it.at(origin))?);
            }
        }
        replacements.apply(function);
        self.usage[function.symbol].outgoing_bytes.get_or_init(|| outgoing);
        self.place_slots(function, frame, incoming)
    }

    fn call(
        &self,
        module: &Module,
        function: &mut Function,
        call: Value,
        replacements: &mut Replacements,
    ) -> Result<u32> {
        let (facts, symbol) = (&self.survey.functions[function.symbol], callee(function, call));
        if let Some(id) = symbol {
            let name = &module.symbols[id].name;
            if name.0.starts_with(b"llvm.") {
                return Ok(0);
            }
            if facts.callees.binary_search(&id).is_err()
                && (!facts.calls_unknown || self.survey.functions.get(id).is_none())
            {
                bail!("this needs the function `{name}`, but this target has no runtime library");
            }
        }
        let mut site = *function.call_site(call);
        let [params, results] = [site.params, site.results].map(|span| function.call_params[span.range()].to_vec());
        let following = std::iter::successors(function.next(call), |&value| function.next(value));
        let old_results: Vec<Value> = following.take_while(|&value| function[value].op == Op::Result).collect();
        let (args, mut builder) = (function.args(call).to_vec(), Builder::before(function, call));
        let mut sent = send(&module.types, &mut builder, &args[1..], &params, ARGUMENT_REGISTERS)?;
        let routes = route(&module.types, &results, RESULT_REGISTERS)?.0;
        let count = routes.iter().filter(|route| !route.is_upper).map(|route| route.words.len() as u16).sum();
        let words = (V0..V0 + count).map(|number| Param::in_register(Type::I32, number));
        site.params = Span::append(&mut builder.function.call_params, sent.params);
        (site.results, site.fixed_params) = (Span::append(&mut builder.function.call_params, words), site.params.len);
        let site = builder.function.add_call_site(site);
        let mut make_call = |builder: &mut Builder<'_>, target: Value| {
            sent.values.insert(0, target);
            let new = builder.inst(Op::Call, Type::VOID, &sent.values, site);
            (0..count).map(|index| builder.inst(Op::Result, Type::I32, &[new], index.into())).collect::<Vec<_>>()
        };
        let words = if symbol.is_some() {
            let target = builder.unary(Op::Pin, args[0]);
            make_call(&mut builder, target)
        } else {
            self.for_each_target(function, call, &mut make_call)
        };
        let mut builder = Builder::before(function, call);
        for &old in &old_results {
            let index = builder.function[old].imm as usize;
            let word =
                |home: &Home| if let Home::Register(number) = *home { words[usize::from(number - V0)] } else { old };
            let own: Vec<Value> = routes[index].words.iter().map(word).collect();
            replacements.add(old, receive(&mut builder, &results[index], &routes[index], &own));
        }
        old_results.into_iter().chain([call]).for_each(|old| function.remove(old));
        Ok(sent.bytes)
    }

    /// A wave can be in only one function, so it calls the first lane's target with all lanes that have the same, until
    /// none is left. Returns the results.
    fn for_each_target(
        &self,
        function: &mut Function,
        call: Value,
        make_call: &mut dyn FnMut(&mut Builder<'_>, Value) -> Vec<Value>,
    ) -> Vec<Value> {
        let (own, before, origin) = (function.arg(call, 0), function[call].block, function[call].origin);
        let (after, [head, body, latch]) = (split_block(function, call), [(); 3].map(|()| function.add_block()));
        let mut builder = Builder::at_end(function, before);
        builder.origin = origin;
        builder.jump(head, &[]);
        builder.move_to_end(head);
        let words = [0, 1].map(|index| {
            let word = word_of(&mut builder, own, index);
            let read = builder.inst(Op::Intrinsic, Type::VOID, &[word], self.read_first_lane);
            builder.inst(Op::Result, Type::I32, &[read], 0)
        });
        let first = join(&mut builder, &words);
        let is_same = builder.icmp(IntPredicate::Eq, own, first);
        builder.move_to_end(body);
        let results = make_call(&mut builder, first);
        builder.jump(latch, &results);
        builder.move_to_end(head);
        let nothing = vec![builder.function.create(Op::Undef, Type::I32, &[], 0); results.len()];
        builder.branch(is_same, (body, &[]), (latch, &nothing));
        builder.move_to_end(latch);
        builder.branch(is_same, (after, &[]), (head, &[]));
        results.iter().map(|_| function.add_param(latch, Type::I32)).collect()
    }

    /// A slot that legalization has made has a flat address.
    fn place_slots(&self, function: &mut Function, frame: Value, start: u32) -> Result<u32> {
        let (mut end, is_kernel) = (u64::from(start), function.signature.convention == KERNEL);
        let mut places = Vec::new();
        for slot in function.slots.values() {
            // Only a kernel knows where its frame is.
            let slack = if is_kernel { 0 } else { slot.align.saturating_sub(STACK_ALIGN.into()) };
            let offset = end.next_multiple_of(slot.align - slack);
            end = offset.saturating_add(slack + slot.size).min(MOST_STACK_BYTES + 1);
            places.push(((offset + slack) as u32, (slack > 0).then_some(slot.align as i64)));
        }
        function.slots.clear();
        rewrite_operands(function, |builder, value| {
            let inst = Some(builder.function[value]).filter(|inst| inst.op == Op::Slot)?;
            let (offset, align) = places[inst.slot().index()];
            let address = offset_from(builder, frame, offset);
            let address = align.map_or(address, |align| with_constant(builder, Op::And, address, -align));
            if inst.ty == Type::I32 {
                return Some(address);
            }
            let read = builder.inst(Op::Intrinsic, Type::VOID, &[], self.private_aperture);
            let base = builder.inst(Op::Result, Type::I64, &[read], 0);
            let upper = word_of(builder, base, 1);
            Some(join(builder, &[address, upper]))
        });
        Ok(end as u32)
    }
}

/// Gives a function words for parameters. Returns its frame's address, its return address and the bytes on the stack.
fn enter(
    types: &Types,
    function: &mut Function,
    replacements: &mut Replacements,
) -> Result<(Value, Option<Value>, u32)> {
    let (values, params) = (function.params(Block::ENTRY).to_vec(), std::mem::take(&mut function.signature.params));
    function.set_params(Block::ENTRY, &[]);
    let (frame, address) =
        (add_param(function, Type::I32, STACK_POINTER), add_param(function, Type::I64, RETURN_ADDRESS));
    let ((routes, bytes), mut builder) = (route(types, &params, ARGUMENT_REGISTERS)?, at_start(function));
    let mut words = Vec::new();
    for ((value, param), route) in values.into_iter().zip(&params).zip(&routes) {
        let new = if let Some(number) = param.register() {
            add_param(builder.function, param.ty, number)
        } else if let (true, Home::Stack(offset)) = (param.flags.contains(ParamFlags::BY_VALUE), route.words[0]) {
            offset_from(&mut builder, frame, offset)
        } else {
            let fetch = |home: &Home| match *home {
                Home::Register(number) => add_param(builder.function, Type::I32, number),
                Home::Stack(offset) => {
                    let address = offset_from(&mut builder, frame, offset);
                    builder.load(Type::I32, address, stack_access(4))
                }
            };
            if !route.is_upper {
                words = route.words.iter().map(fetch).collect();
            }
            receive(&mut builder, param, route, &words)
        };
        builder.function[value].block = Block::NONE;
        replacements.add(value, new);
    }
    Ok((frame, Some(address), bytes))
}

fn unsupported<T>(what: &str) -> Result<T> {
    Err(Error::new(format!("{what} are not supported on this target")))
}

impl Abi for Gpu {
    fn conventions(&self) -> &Conventions {
        &self.conventions
    }

    fn lanes(&self) -> Option<&dyn Lanes> {
        Some(self)
    }

    fn survey(&mut self, _: &Isa, module: &mut Module, bodies: &dyn Bodies, cpu: &str, features: &str) -> Result<()> {
        self.survey = Survey::new(module, bodies, cpu, features)?;
        self.usage = self.survey.functions.keys().map(|_| Default::default()).collect();
        Ok(())
    }

    fn stage(&self, symbol: SymbolId) -> u8 {
        self.survey.functions[symbol].stage
    }

    fn conclude(&self, module: &Module) -> Result<()> {
        self.describe_kernels(module)
    }

    fn supports(&self, convention: Convention) -> bool {
        matches!(convention, Convention::C | Convention::Fast | Convention::Cold | KERNEL)
    }

    fn assign_arguments(&self, _: &Types, params: &[Param]) -> Result<Assignment> {
        Ok(self.assign_results(params).unwrap_or_default())
    }

    fn assign_results(&self, results: &[Param]) -> Option<Assignment> {
        let register =
            |param: &Param| self.registers.get(param.register().unwrap_or(V0), param.ty.bits().div_ceil(32) as usize);
        Some(Assignment {
            locations: results.iter().map(register).map(Location::Register).collect(),
            ..Assignment::default()
        })
    }

    fn returns_in_registers(&self, results: &[Param]) -> bool {
        route(&Types::default(), results, RESULT_REGISTERS).is_ok_and(|(_, bytes)| bytes == 0)
    }

    /// Selection asks only for the top of the stack.
    fn address_of(&self, site: &mut Site<'_>, result: VReg, _: Address) -> Result<()> {
        site.mir.vregs[result].class = self.scalar_class;
        moves::emit(site, self.opcodes.stack_top, &[result.into()], &[])
    }

    fn variadic_registers(&self, _: &Assignment) -> Vec<(PhysReg, Type, i32)> {
        Vec::new()
    }

    fn start_variadic_list(&self, _: &mut Site<'_>, _: Address, _: &Assignment) -> Result<()> {
        unsupported("variadic functions")
    }

    fn next_variadic_argument(&self, _: &mut Builder<'_>, _: Value, _: Type) -> Result<Value> {
        unsupported("variadic functions")
    }

    fn copy_variadic_list(&self, _: &mut Site<'_>, _: Address, _: Address) -> Result<()> {
        unsupported("variadic functions")
    }

    fn thread_local(&self, _: &mut Site<'_>, _: SymbolId, _: VReg) -> Result<()> {
        unsupported("thread-local variables")
    }

    fn constraint_letter(&self, _: &str) -> Option<Letter> {
        None
    }
}

/// [`super::finish`] builds frames, so the generic pass never asks.
impl Frames for Gpu {
    fn entry_cfa(&self) -> (PhysReg, i32) {
        (self.conventions.stack_pointer, 0)
    }

    fn plan(&self, _: &tenonc_mir::Frame, _: &frame::Needs) -> Result<frame::Plan> {
        unsupported("generic frames")
    }

    fn prologue(&self, _: &frame::Plan, _: &mut frame::Code<'_>) -> Result<()> {
        unsupported("generic frames")
    }

    fn epilogue(&self, _: &frame::Plan, _: &mut frame::Code<'_>) -> Result<()> {
        unsupported("generic frames")
    }

    fn trap(&self) -> Opcode {
        self.opcodes.end
    }
}
