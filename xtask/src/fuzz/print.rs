//! Writes programs as one LLVM module, whose `main` returns 0 if each does what it does in the interpreter.

use std::collections::{BTreeSet, HashMap};

use super::interpret::{self, HASH_FACTOR};
use super::program::{
    Address, Base, CENTER, Element, Exit, Facts, Function, INDEX_BOUND, INPUT_BYTES, Local, MEMORY_BYTES, Op, Program,
    SIZE_BOUND, Statement, Type, Var,
};
use super::ssa::{Names, result_name};

/// What the text depends on, besides the programs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Style<'a> {
    pub big_endian: bool,
    pub conventions: &'static [&'static str],
    /// The widest access that is atomic without a library.
    pub atomic_bits: u32,
    pub cpu: Option<&'a str>,
}

/// Also gives the number of functions. A program that runs too long is left out.
pub fn module(programs: &[Program], inputs: &[Vec<u8>], style: Style<'_>) -> (String, usize) {
    let (mut text, mut declarations, mut runs, mut count) = (String::new(), BTreeSet::new(), Vec::new(), 0);
    for (number, program) in programs.iter().enumerate() {
        let Some(outcome) = interpret::run(program, inputs, style.big_endian) else { continue };
        for (position, function) in program.functions.iter().enumerate().filter(|entry| entry.1.intrinsic.is_none()) {
            let (names, declarations) = (Names::new(function), &mut declarations);
            let (body, current) = (String::new(), HashMap::new());
            let printer = Printer {
                program,
                number,
                style,
                function,
                names,
                declarations,
                body,
                current,
                block: 0,
                temporaries: 0,
            };
            text += &printer.function(position, &outcome.facts);
            count += 1;
        }
        for (input, hash) in outcome.hashes.iter().enumerate() {
            let (root, distance) = (program.functions.len() - 1, program.distance);
            runs.push(format!("%Run {{ptr @f{number}.{root}, ptr @input{input}, i32 {distance}, i32 {hash}}}"));
        }
    }
    for (number, input) in inputs.iter().enumerate() {
        let bytes: String = input.iter().map(|byte| format!("\\{byte:02X}")).collect();
        text += &format!("@input{number} = internal constant [{INPUT_BYTES} x i8] c\"{bytes}\", align 16\n");
    }
    text.extend(declarations);
    let numbers =
        [("INPUT_BYTES", INPUT_BYTES), ("MEMORY_BYTES", MEMORY_BYTES), ("CENTER", CENTER), ("COUNT", runs.len())];
    let numbers = numbers.into_iter().chain([("HASH_FACTOR", HASH_FACTOR as usize)]);
    text +=
        &numbers.fold(include_str!("main.ll").to_owned(), |main, (name, value)| main.replace(name, &value.to_string()));
    text += &format!("@runs = internal constant [{} x %Run] [\n  {}\n]\n", runs.len(), runs.join(",\n  "));
    (text, count)
}

struct Printer<'a> {
    program: &'a Program,
    number: usize,
    style: Style<'a>,
    function: &'a Function,
    names: Names<'a>,
    declarations: &'a mut BTreeSet<String>,
    /// Of the block at hand.
    body: String,
    current: HashMap<Var, String>,
    block: usize,
    temporaries: usize,
}

/// The arguments that come before a function's values.
fn pointers(function: &Function, local: &str) -> String {
    let passed =
        (function.local == Local::Passed).then(|| format!(", ptr byval([{INPUT_BYTES} x i8]) align 16 {local}"));
    format!("ptr %p, ptr %q{}", passed.unwrap_or_default())
}

fn result_type(function: &Function) -> String {
    match function.results.iter().map(|&result| function.ty(result).to_string()).collect::<Vec<_>>()[..] {
        [] => "void".to_owned(),
        [ref only] => only.clone(),
        ref several => format!("{{{}}}", several.join(", ")),
    }
}

impl Printer<'_> {
    fn head(&self, position: usize) -> String {
        let (function, conventions) = (&self.program.functions[position], self.style.conventions);
        let convention = conventions[function.convention % conventions.len()];
        format!("{convention} {} @f{}.{position}", result_type(function), self.number)
    }

    fn function(mut self, position: usize, facts: &[Facts]) -> String {
        let function = self.function;
        if function.uses(Base::Local) && function.local != Local::Passed {
            self.allocate_local();
        }
        let mut bodies = Vec::new();
        for (number, block) in function.blocks.iter().enumerate() {
            if self.names.is_reached(number) {
                (self.block, self.current) = (number, HashMap::new());
                block.statements.iter().for_each(|statement| self.statement(statement, facts[statement.id]));
                self.exit(&block.exit);
                bodies.push((number, std::mem::take(&mut self.body)));
            }
        }
        let params = function.params.iter().map(|&(it, attribute)| format!(", {} {attribute}%v{it}", function.ty(it)));
        let cpu = self.style.cpu.map(|cpu| format!("\"target-cpu\"=\"{cpu}\" ")).unwrap_or_default();
        let head = format!(
            "define internal {}({}{}) {cpu}{{\n",
            self.head(position),
            pointers(function, "%local"),
            params.collect::<String>()
        );
        let phis = self.names.finish();
        bodies.iter().fold(head, |text, (block, body)| text + &format!("b{block}:\n{}{body}", phis[*block])) + "}\n\n"
    }

    fn allocate_local(&mut self) {
        let text = match self.function.local {
            Local::Far(padding) => {
                let whole = self.emit(format!("alloca [{} x i8], align 16", 2 * padding));
                format!("getelementptr inbounds i8, ptr {whole}, i32 {padding}")
            }
            Local::Dynamic => {
                let size = self.emit("load volatile i32, ptr @size".to_owned());
                format!("alloca i8, i32 {size}, align 16")
            }
            local => {
                format!("alloca [{INPUT_BYTES} x i8], align {}", if local == Local::OverAligned { 64 } else { 16 })
            }
        };
        self.line(format!("%local = {text}"));
        self.line(format!(
            "call void @llvm.memcpy.p0.p0.i32(ptr align 16 %local, ptr align 16 @memory, i32 {INPUT_BYTES}, i1 false)"
        ));
    }

    /// Gives the text of the old value.
    fn update(&mut self, name: &str, ty: Type, pointer: &str, args: &[String], order: Option<&str>) -> String {
        let (operand, new) = (&args[1], &args[args.len() - 1]);
        if let Some(order) = order {
            if name != "cmpxchg" {
                return format!("atomicrmw {} ptr {pointer}, {ty} {operand} {order}", name.replace("smin", "min"));
            }
            let pair = self.emit(format!("cmpxchg ptr {pointer}, {ty} {operand}, {ty} {new} {order} monotonic"));
            return format!("extractvalue {{{ty}, i1}} {pair}, 0");
        }
        let old = self.emit(format!("load volatile {ty}, ptr {pointer}, align 1"));
        let text = match name {
            "xchg" => format!("freeze {ty} {new}"),
            "cmpxchg" => {
                format!("select i1 {}, {ty} {new}, {ty} {old}", self.emit(format!("icmp eq {ty} {old}, {operand}")))
            }
            "smin" | "umax" => {
                self.intrinsic(ty, format!("{name}.{ty}"), &[&old, new].map(|it| (ty.to_string(), it.clone())))
            }
            _ => format!("{name} {ty} {old}, {new}"),
        };
        let stored = self.emit(text);
        self.line(format!("store volatile {ty} {stored}, ptr {pointer}, align 1"));
        format!("freeze {ty} {old}")
    }

    fn line(&mut self, text: String) {
        self.body.extend(["  ", &text, "\n"]);
    }

    fn emit(&mut self, text: String) -> String {
        self.temporaries += 1;
        let name = format!("%t{}", self.temporaries);
        self.line(format!("{name} = {text}"));
        name
    }

    fn value(&mut self, variable: Var) -> String {
        self.current.get(&variable).cloned().unwrap_or_else(|| self.names.on_entry(self.block, variable))
    }

    fn exit(&mut self, exit: &Exit) {
        let text = match exit {
            Exit::Jump(target) => format!("br label %b{target}"),
            Exit::Branch(condition, [yes, no]) => {
                format!("br i1 {}, label %b{yes}, label %b{no}", self.value(*condition))
            }
            Exit::Switch(value, cases, default) => {
                let ty = self.function.ty(*value);
                let cases: String =
                    cases.iter().map(|(case, target)| format!(" {ty} {case}, label %b{target}")).collect();
                format!("switch {ty} {}, label %b{default} [{cases} ]", self.value(*value))
            }
            Exit::Return => {
                let (ty, results) = (result_type(self.function), &self.function.results);
                let mut whole = if results.is_empty() { "" } else { "poison" }.to_owned();
                for (position, &result) in results.iter().enumerate() {
                    let (value, member) = (self.value(result), self.function.ty(result));
                    let insert = format!("insertvalue {ty} {whole}, {member} {value}, {position}");
                    whole = if results.len() == 1 { value } else { self.emit(insert) };
                }
                format!("ret {ty} {whole}")
            }
        };
        self.line(text);
    }

    /// The text of a call.
    fn intrinsic(&mut self, result: impl ToString, name: String, args: &[(String, String)]) -> String {
        let (result, types) = (result.to_string(), args.iter().map(|arg| &*arg.0).collect::<Vec<_>>().join(", "));
        self.declarations.insert(format!("declare {result} @llvm.{name}({types})\n"));
        let args: Vec<_> = args.iter().map(|(ty, value)| format!("{ty} {value}")).collect();
        format!("call {result} @llvm.{name}({})", args.join(", "))
    }

    fn settle(&mut self, ty: Type, value: &str, facts: Facts) -> String {
        if !ty.is_float() || !facts.needs_guard {
            return value.to_owned();
        }
        let is_nan = self.emit(format!("fcmp uno {ty} {value}, {value}"));
        self.emit(format!("select {} {is_nan}, {ty} {}, {ty} {value}", ty.int(1), ty.splat(ty.nan())))
    }

    fn bounded(&mut self, ty: Type, value: &str, bound: u128, facts: Facts) -> String {
        match (facts.needs_guard, bound.is_power_of_two()) {
            (false, _) => value.to_owned(),
            (true, true) => self.emit(format!("and {ty} {value}, {}", ty.splat(bound - 1))),
            (true, false) => self.emit(format!("urem {ty} {value}, {}", ty.splat(bound))),
        }
    }

    fn address(&mut self, address: Address, ty: Type, index: &str, facts: Facts) -> String {
        let (mut pointer, offset) = match address.base {
            Base::P => ("%p".to_owned(), address.offset),
            Base::Q => ("%q".to_owned(), address.offset),
            Base::Global => ("@memory".to_owned(), CENTER + address.offset),
            Base::Local => ("%local".to_owned(), CENTER + address.offset),
        };
        let index = (index != "0").then(|| match facts.needs_guard {
            true => self.emit(format!("srem {ty} {index}, {INDEX_BOUND}")),
            false => index.to_owned(),
        });
        let constant = (offset > 0).then(|| (1, format!("i32 {offset}")));
        let mut steps = [constant, index.map(|index| (address.scale, format!("{ty} {index}")))];
        if matches!(address.base, Base::P | Base::Q) {
            steps.reverse();
        }
        for (scale, index) in steps.into_iter().flatten() {
            pointer = self.emit(format!("getelementptr inbounds [{scale} x i8], ptr {pointer}, {index}"));
        }
        pointer
    }

    fn binary(&mut self, name: &str, ty: Type, [a, b]: [&str; 2], facts: Facts, flags: &str) -> String {
        let b = match name {
            "shl" | "lshr" | "ashr" => self.bounded(ty, b, ty.bits().into(), facts),
            "udiv" | "urem" | "sdiv" | "srem" if facts.needs_guard => {
                let above = self.emit(format!("add {ty} {b}, {}", ty.splat(1)));
                let is_unsafe = self.emit(format!("icmp ule {ty} {above}, {}", ty.splat(1)));
                self.emit(format!("select {} {is_unsafe}, {ty} {}, {ty} {b}", ty.int(1), ty.splat(1)))
            }
            _ => b.to_owned(),
        };
        format!("{name}{flags} {ty} {a}, {b}")
    }

    fn call(&mut self, position: usize, args: &[String], may_jump: bool) -> String {
        let callee = &self.program.functions[position];
        let params = callee.params.iter().zip(args);
        if let Some(name) = &callee.intrinsic {
            let pointers = [(Base::P, "%p"), (Base::Q, "%q")].into_iter().filter(|pointer| callee.uses(pointer.0));
            let pointers = pointers.map(|pointer| ("ptr".to_owned(), pointer.1.to_owned()));
            let values = params.map(|(param, arg)| (callee.ty(param.0).to_string(), arg.clone()));
            return self.intrinsic(result_type(callee), name.clone(), &pointers.chain(values).collect::<Vec<_>>());
        }
        let args: String =
            params.map(|(&(it, attribute), arg)| format!(", {} {attribute}{arg}", callee.ty(it))).collect();
        format!(
            "{}call {}({}{args})",
            if may_jump { "tail " } else { "" },
            self.head(position),
            pointers(callee, "@memory")
        )
    }

    fn statement(&mut self, statement: &Statement, facts: Facts) {
        let function = self.function;
        let args: Vec<String> = statement.args.iter().map(|&arg| self.value(arg)).collect();
        let (text, whole) = match statement.op {
            Op::Call(callee) => {
                (self.call(callee, &args, statement.boasts), result_type(&self.program.functions[callee]))
            }
            _ => {
                let members = statement.results.iter().map(|&result| function.ty(result).to_string());
                (self.operation(statement, &args, facts), format!("{{{}}}", members.collect::<Vec<_>>().join(", ")))
            }
        };
        let texts = match statement.results.len() {
            0 => return self.line(text),
            1 => vec![text],
            count => {
                let all = self.emit(text);
                (0..count).map(|position| format!("extractvalue {whole} {all}, {position}")).collect()
            }
        };
        for (&result, text) in statement.results.iter().zip(texts) {
            let name = result_name(statement.id, result);
            self.line(format!("{name} = {text}"));
            self.current.insert(result, name);
        }
    }

    /// Emits its guards, and gives the text of the instruction itself.
    fn operation(&mut self, statement: &Statement, args: &[String], facts: Facts) -> String {
        let types: Vec<Type> = statement.args.iter().map(|&arg| self.function.ty(arg)).collect();
        let (ty, a, suffix) = (types[0], &*args[0], types[0].suffix());
        let to = statement.results.first().map_or(ty, |&result| self.function.ty(result));
        let mut typed: Vec<_> = types.iter().map(Type::to_string).zip(args.iter().cloned()).collect();
        let flags = |name: &str| if statement.boasts { true_flags(name, facts) } else { String::new() };
        let align = if statement.boasts { 1 << (facts.address_bits | 16).trailing_zeros() } else { 1 };
        match statement.op {
            Op::Move | Op::Call(_) if statement.boasts => format!("freeze {ty} {a}"),
            Op::Move | Op::Call(_) => format!("bitcast {ty} {a} to {ty}"),
            Op::Binary(name) => self.binary(name, ty, [a, &args[1]], facts, &flags(name)),
            Op::Intrinsic(name) => {
                typed.extend(matches!(name, "abs" | "ctlz" | "cttz").then(|| ("i1".to_owned(), "false".to_owned())));
                self.intrinsic(ty, format!("{name}.{suffix}"), &typed)
            }
            Op::Overflow(name) => {
                self.intrinsic(format!("{{{ty}, {}}}", ty.int(1)), format!("{name}.with.overflow.{suffix}"), &typed)
            }
            Op::Compare(name) if ty.is_float() => format!("fcmp {name} {ty} {a}, {}", args[1]),
            Op::Compare(name) => format!("icmp{} {name} {ty} {a}, {}", flags("icmp"), args[1]),
            Op::Select => format!("select {ty} {a}, {to} {}, {to} {}", args[1], args[2]),
            Op::Cast("bitcast") => format!("bitcast {ty} {} to {to}", self.settle(ty, a, facts)),
            Op::Cast(name) if facts.needs_guard => {
                self.intrinsic(to, format!("{name}.sat.{}.{suffix}", to.suffix()), &typed)
            }
            Op::Cast(name) => format!("{name}{} {ty} {a} to {to}", flags(name)),
            Op::Extract => format!(
                "extractelement {ty} {a}, {} {}",
                types[1],
                self.bounded(types[1], &args[1], ty.lanes.into(), facts)
            ),
            Op::Insert => {
                let index = self.bounded(types[2], &args[2], ty.lanes.into(), facts);
                format!("insertelement {ty} {a}, {} {}, {} {index}", types[1], args[1], types[2])
            }
            Op::Shuffle(ref mask) => {
                let (indices, mut mask) = (to.of(Element::Int(32)), mask.iter());
                let mask = indices.constant(|| mask.next().copied().unwrap_or(0));
                format!("shufflevector {ty} {a}, {ty} {}, {indices} {mask}", args[1])
            }
            Op::Reduce(name) => self.intrinsic(to, format!("vector.reduce.{name}.{suffix}"), &typed),
            Op::Load(address) => format!("load {to}, ptr {}, align {align}", self.address(address, ty, a, facts)),
            Op::Store(address) => {
                let value = self.settle(types[1], &args[1], facts);
                format!("store {} {value}, ptr {}, align {align}", types[1], self.address(address, ty, a, facts))
            }
            Op::Update(name, address) => {
                let is_atomic =
                    to.bits() <= self.style.atomic_bits && facts.address_bits.is_multiple_of(to.bits() as usize / 8);
                let order = is_atomic.then(|| ["monotonic", "acquire", "release", "seq_cst"][statement.id % 4]);
                let pointer = self.address(address, ty, a, facts);
                self.update(name, to, &pointer, args, order)
            }
            Op::Copy(address, _) | Op::Fill(address) => {
                let (name, source) = match statement.op {
                    Op::Copy(_, from) => {
                        let source = format!("ptr align {align} {}", self.address(from, ty, "0", facts));
                        (if facts.is_irregular { "memmove.p0" } else { "memcpy.p0" }, source)
                    }
                    _ => ("memset", format!("i8 {}", args[2])),
                };
                let (to, size) =
                    (self.address(address, ty, a, facts), self.bounded(types[1], &args[1], SIZE_BOUND, facts));
                format!("call void @llvm.{name}.p0.i32(ptr align {align} {to}, {source}, i32 {size}, i1 false)")
            }
        }
    }
}

fn true_flags(name: &str, facts: Facts) -> String {
    let regular = |flag| [(flag, !facts.is_irregular), ("", false)];
    let flags = match name {
        "add" | "sub" | "mul" | "shl" | "trunc" => [(" nuw", !facts.wraps_unsigned), (" nsw", !facts.wraps_signed)],
        "lshr" | "ashr" | "udiv" | "sdiv" => regular(" exact"),
        "or" => regular(" disjoint"),
        "zext" | "uitofp" => regular(" nneg"),
        "icmp" => regular(" samesign"),
        _ => regular(""),
    };
    flags.iter().filter(|flag| flag.1).map(|flag| flag.0).collect()
}
