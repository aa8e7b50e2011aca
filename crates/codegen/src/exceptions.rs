//! Takes exception handling apart, so that the passes after this one meet only calls, edges and parameters.
//!
//! ```text
//! r = invoke f() -> next, pad      becomes      r = call f();  invoke -> next, arrival
//! pad: x = landingpad ...                       arrival: (e, s) = landingpad;  jump pad(e, s)
//! ```
//!
//! An unwinding edge cannot be split, so each gets a block of its own, with no parameters: that is where the
//! unwinder's registers are read and the allocator's moves go. Most stay empty, and layout drops them. Legalization
//! joins the call and its terminator again.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenonc_ir::{
    Aggregate, Block, Builder, CallFlags, Convention, Edge, Function, Module, Op, Result, SymbolId, Table, Type, Value,
    bail,
};
use tenonc_mir::{Clause, Exceptions};

pub const RESUME: &str = "_Unwind_Resume";

/// Personality routines that read other tables than Itanium's.
const FOREIGN: [&str; 5] = [
    "__CxxFrameHandler3",
    "__C_specific_handler",
    "__gxx_personality_sj0",
    "__gxx_personality_seh0",
    "__gxx_wasm_personality_v0",
];

/// Gives distinct things consecutive numbers.
struct Numbering<T> {
    numbers: FxHashMap<T, u32>,
    items: Vec<T>,
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    fn new() -> Self {
        Self { numbers: FxHashMap::default(), items: Vec::new() }
    }

    fn of(&mut self, item: T) -> u32 {
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() as u32 - 1
        })
    }
}

struct Lowering<'a> {
    module: &'a Module,
    function: &'a mut Function,
    types: Numbering<Option<SymbolId>>,
    filters: Numbering<Vec<u32>>,
    handlers: Numbering<Vec<Clause>>,
}

pub fn run(module: &Module, function: &mut Function) -> Result<Exceptions> {
    let personality = module.symbols[function.symbol].function().and_then(|info| info.personality);
    let Some(personality) = personality.map(|symbol| &module.symbols[symbol].name) else {
        return Ok(Exceptions::default());
    };
    if FOREIGN.iter().any(|name| *name.as_bytes() == *personality.0) {
        bail!("the personality routine `{personality}` is not supported");
    }
    let (types, filters, handlers) = (Numbering::new(), Numbering::new(), Numbering::new());
    let mut lowering = Lowering { module, function, types, filters, handlers };
    lowering.lower()?;
    let Lowering { types, filters, handlers, .. } = lowering;
    Ok(Exceptions { types: types.items, filters: filters.items, handlers: handlers.items })
}

impl Lowering<'_> {
    fn lower(&mut self) -> Result<()> {
        let mut handlers: Table<Block, Option<u32>> = self.function.blocks().map(|_| None).collect();
        for value in self.function.values.keys() {
            let (op, block, origin) =
                (self.function[value].op, self.function[value].block, self.function[value].origin);
            match op {
                _ if block.is_none() => Ok(()),
                Op::LandingPad => self.lower_pad(value).map(|handler| handlers[block] = Some(handler)),
                Op::Resume => self.lower_resume(value),
                Op::Call if self.callee(value).starts_with(b"llvm.eh.typeid.for") => self.lower_type_number(value),
                _ => Ok(()),
            }
            .map_err(|error| error.at(origin))?;
        }
        for block in self.function.blocks() {
            let Some(last) = self.function.last(block) else { continue };
            let is_invoke = self.function[last].op == Op::Invoke;
            let is_misled =
                |(position, edge): (usize, &Edge)| handlers[edge.target].is_some() != (is_invoke && position == 1);
            if self.function.edges(block).iter().enumerate().any(is_misled) {
                let message = "an `invoke` must unwind to a `landingpad`, and nothing else may lead to one";
                return Err(tenonc_ir::Error::new(message).at(self.function[last].origin));
            }
            if is_invoke {
                self.lower_invoke(last, handlers[self.function.edges(block)[1].target]);
            }
        }
        Ok(())
    }

    /// Empty for an indirect call.
    fn callee(&self, call: Value) -> &[u8] {
        let callee = &self.function[self.function.arg(call, 0)];
        if callee.op == Op::Symbol { &self.module.symbols[callee.symbol().0].name.0 } else { &[] }
    }

    fn type_number(&mut self, descriptor: Value) -> Result<u32> {
        let inst = self.function[descriptor];
        let symbol = match inst.op {
            Op::Symbol if inst.symbol().1 == 0 => Some(inst.symbol().0),
            Op::Const if inst.imm == 0 => None,
            _ => bail!("an exception's type must be a global or null"),
        };
        Ok(self.types.of(symbol) + 1)
    }

    fn lower_type_number(&mut self, call: Value) -> Result<()> {
        let (&[_, descriptor], Type::I32) = (self.function.args(call), self.function.ty(call)) else {
            bail!("`llvm.eh.typeid.for` takes a pointer and gives an i32");
        };
        let number = self.type_number(descriptor)?;
        let number = self.function.constant(Type::I32, number.into());
        self.function[call].op = Op::Freeze;
        self.function.set_args(call, &[number]);
        Ok(())
    }

    fn clause(&mut self, clause: Value) -> Result<Clause> {
        let inst = self.function[clause];
        if !inst.ty.is_aggregate() {
            return self.type_number(clause).map(Clause::Catch);
        }
        let allowed = match inst.op {
            _ if self.module.types.member_count(inst.ty) == 0 => Vec::new(),
            Op::Const => vec![self.types.of(None) + 1],
            Op::Aggregate => {
                inst.args.range().map(|slot| self.type_number(self.function.operands[slot])).collect::<Result<_>>()?
            }
            _ => bail!("a filter must be a constant array"),
        };
        Ok(Clause::Filter(self.filters.of(allowed)))
    }

    /// Makes the exception and its selector parameters of the pad's block, and gives the number of its clauses.
    fn lower_pad(&mut self, pad: Value) -> Result<u32> {
        let inst = self.function[pad];
        let is_usual = matches!(self.module.types.aggregate(inst.ty), Some(Aggregate::Struct { fields, .. }) if *fields == [Type::PTR, Type::I32]);
        if !is_usual || inst.block == Block::ENTRY || self.function.first(inst.block) != Some(pad) {
            bail!("a `landingpad` must have the type `{{ ptr, i32 }}`, and begin a block other than the entry");
        }
        let clauses = inst.args.range().map(|slot| self.clause(self.function.operands[slot]));
        let mut clauses = clauses.collect::<Result<Vec<_>>>()?;
        // With no clauses at all, a pad is a cleanup.
        clauses.extend((inst.imm != 0 && !clauses.is_empty()).then_some(Clause::Cleanup));
        let members = [Type::PTR, Type::I32].map(|ty| {
            let param = self.function.add_param(inst.block, ty);
            self.function[param].origin = inst.origin;
            param
        });
        (self.function[pad].op, self.function[pad].imm) = (Op::Aggregate, 0);
        self.function.set_args(pad, &members);
        Ok(self.handlers.of(clauses))
    }

    fn lower_resume(&mut self, resume: Value) -> Result<()> {
        let (pair, function) = (self.function.arg(resume, 0), &mut *self.function);
        let (Some(symbol), Some((Type::PTR, _))) =
            (self.module.find_symbol(RESUME), self.module.types.member(function.ty(pair), 0))
        else {
            bail!("`resume` takes what a `landingpad` gives");
        };
        let mut builder = Builder::before(function, resume);
        let exception = builder.inst(Op::Extract, Type::PTR, &[pair], 0);
        builder.call(symbol, Type::VOID, &[exception], CallFlags::NO_RETURN);
        function[resume].op = Op::Unreachable;
        function[resume].args.len = 0;
        Ok(())
    }

    fn lower_invoke(&mut self, call: Value, handler: Option<u32>) {
        let (is_intrinsic, does_nothing) =
            (self.callee(call).starts_with(b"llvm."), self.callee(call) == b"llvm.donothing");
        let (function, word) = (&mut *self.function, self.module.types.layout.pointer_int());
        let (block, origin) = (function[call].block, function[call].origin);
        let edges = [function.edges(block)[0], function.edges(block)[1]];
        let [normal, mut unwinding] = edges.map(|edge| SmallVec::<[Value; 8]>::from_slice(function.edge_args(&edge)));
        function[call].op = Op::Call;
        let mut builder = Builder::at_end(function, block);
        builder.origin = origin;
        if is_intrinsic {
            builder.function.clear_edges(block);
            builder.jump(edges[0].target, &normal);
            if does_nothing && function.ty(call) == Type::VOID {
                function.remove(call);
            }
            return;
        }
        let site = builder.function[call].imm as usize;
        builder.function.call_sites[site].handler = handler;
        builder.inst(Op::Invoke, Type::VOID, &[], 0);
        // Such a callee may leave the stack pointer anywhere.
        let stack = (builder.function.call_sites[site].convention == Convention::Tail)
            .then(|| Builder::before(builder.function, call).inst(Op::StackSave, Type::PTR, &[], 0));

        if !normal.is_empty() {
            builder.detour(0);
            builder.jump(edges[0].target, &normal);
            builder.move_to_end(block);
        }
        builder.detour(1);
        let pad = builder.inst(Op::LandingPad, Type::VOID, &[], 0);
        let [exception, selector] = [0, 1].map(|position| builder.inst(Op::Result, word, &[pad], position));
        if let Some(stack) = stack {
            builder.inst(Op::StackRestore, Type::VOID, &[stack], 0);
        }
        unwinding.push(builder.cast(Op::IntToPtr, Type::PTR, exception));
        unwinding.push(if word == Type::I32 { selector } else { builder.cast(Op::Trunc, Type::I32, selector) });
        builder.jump(edges[1].target, &unwinding);
    }
}
