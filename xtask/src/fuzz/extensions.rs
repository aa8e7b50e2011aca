//! Random extensions of x86-64, and programs that use their instructions both as intrinsics and as plain IR.

use super::expressions::{ARITHMETIC, EXTREMES, INT_PREDICATES};
use super::generate::{Generator, WORD};
use super::program::{Address, Base, Exit, Function, Op, Program, Type, Var};

/// A program whose first function is the meaning of the instruction `op{number}`.
pub fn program(seed: u64, number: usize) -> Program {
    let mut generator = Generator::new(seed);
    for _ in 0..generator.random.u32(1..3) {
        let bits = generator.pick(&[8, 16, 32, 32, 64, 64]);
        generator.palette.push(WORD.int(bits));
    }
    for _ in 0..generator.pick(&[1, 1, 1, 2]) {
        let (ty, depth) = (generator.any_type(), generator.random.u32(1..4));
        let result = generator.meaning(ty, depth);
        generator.function.results.push(result);
    }
    if generator.one_in(4) {
        let (index, stored) = (generator.number(WORD, 0), generator.function.results.remove(0));
        generator.push(Op::Store(Address { base: Base::P, scale: 1, offset: 0 }), &[index, stored], &[]);
    }
    generator.end_block(Exit::Return);
    generator.function.intrinsic = Some(format!("op{number}"));
    generator.functions.push(std::mem::take(&mut generator.function));
    generator.program()
}

impl Generator {
    fn input(&mut self, ty: Type) -> Var {
        let known: Vec<Var> =
            self.function.params.iter().map(|it| it.0).filter(|&it| self.function.ty(it) == ty).collect();
        if !known.is_empty() && (self.one_in(3) || self.function.params.len() >= 3) {
            return self.pick(&known);
        }
        if self.one_in(6) || self.function.params.len() >= 4 {
            let address = Address { base: self.pick(&[Base::P, Base::Q]), scale: 1, offset: self.pick(&[0, 0, 8]) };
            let index = self.number(WORD, 0);
            return self.temporary(Op::Load(address), &[index], ty);
        }
        let param = self.number(ty, 0);
        self.function.params.push((param, ""));
        param
    }

    fn meaning(&mut self, ty: Type, depth: u32) -> Var {
        let Some(depth) = depth.checked_sub(1) else { return self.input(ty) };
        let (other, kind, shallower) = (self.any_type(), self.random.u32(..12), self.random.u32(..=depth));
        if kind < 2 && other != ty {
            let name = if other.bits() > ty.bits() { "trunc" } else { self.pick(&["zext", "sext"]) };
            let value = self.meaning(other, depth);
            return self.temporary(Op::Cast(name), &[value], ty);
        }
        let first = self.meaning(ty, depth);
        let second = |this: &mut Self| if this.one_in(4) { this.constant(ty) } else { this.meaning(ty, shallower) };
        let (op, args) = match kind {
            2 | 3 => {
                let count = self.random.u128(1..u128::from(ty.bits()));
                let count = if self.one_in(3) { self.input(ty) } else { self.number(ty, count) };
                (Op::Binary(self.pick(&["shl", "lshr", "ashr"])), vec![first, count])
            }
            4 => (Op::Intrinsic(self.pick(&EXTREMES)), vec![first, second(self)]),
            5 => (Op::Intrinsic(self.pick(&["abs", "ctpop", "ctlz", "cttz", "bitreverse"])), vec![first]),
            6 => {
                let (pair, predicate) = ([first, second(self)], self.pick(&INT_PREDICATES));
                let test = self.temporary(Op::Compare(predicate), &pair, ty.int(1));
                let chosen = if self.one_in(2) { pair } else { [self.input(ty), second(self)] };
                (Op::Select, vec![test, chosen[0], chosen[1]])
            }
            _ => (Op::Binary(self.pick(&ARITHMETIC)), vec![first, second(self)]),
        };
        self.temporary(op, &args, ty)
    }
}

pub fn description(programs: &[Program]) -> String {
    let instructions = programs.iter().zip(0..).map(|(program, code)| instruction(&program.functions[0], code));
    instructions.fold("extends x86_64\n".to_owned(), |text, instruction| text + &instruction)
}

fn instruction(function: &Function, code: u8) -> String {
    let name = function.intrinsic.as_deref().unwrap_or_default();
    let results = function.results.iter().map(|&result| (format!("d{result}"), function.ty(result).to_string()));
    let addresses = [(Base::P, "p"), (Base::Q, "q")].into_iter().filter(|address| function.uses(address.0));
    let addresses = addresses.map(|address| (address.1.to_owned(), "mem".to_owned()));
    let inputs = function.params.iter().map(|&(param, _)| (format!("v{param}"), function.ty(param).to_string()));
    let (mut declared, mut shown, mut bits) = (Vec::new(), Vec::new(), String::new());
    for (operand, kind) in results.chain(addresses).chain(inputs) {
        declared.push(format!("{operand}: {kind}"));
        shown.push(format!("{{{operand}}}"));
        bits += &format!(" {}({operand})", if kind == "mem" { "address" } else { "register" });
    }

    let mut values: Vec<String> = function.variables.iter().map(|(ty, lanes)| format!("{ty}({})", lanes[0])).collect();
    function.params.iter().for_each(|&(param, _)| values[param] = format!("v{param}"));
    let mut text = format!("\ninst {name}({}) {{\n", declared.join(", "));
    for statement in function.statements() {
        let args: Vec<&str> = statement.args.iter().map(|&arg| &*values[arg]).collect();
        let Some(&result) = statement.results.first() else {
            text += &format!("  does store(p, {})\n", args[1]);
            continue;
        };
        let ty = function.ty(result);
        let value = match statement.op {
            Op::Binary(name @ ("shl" | "lshr" | "ashr")) => {
                format!("{name}({}, {} & {})", args[0], args[1], ty.bits() - 1)
            }
            Op::Binary(name) | Op::Intrinsic(name) | Op::Compare(name) => {
                format!("{}({})", name.replace('.', "_"), args.join(", "))
            }
            Op::Cast(name) => format!("{name}<{ty}>({})", args[0]),
            Op::Load(address) => {
                format!("load<{ty}>({} + {})", if address.base == Base::P { 'p' } else { 'q' }, address.offset)
            }
            _ => format!("if {} then {} else {}", args[0], args[1], args[2]),
        };
        text += &format!("  let v{result} = {value}\n");
        values[result] = format!("v{result}");
    }
    text.extend(function.results.iter().map(|result| format!("  does d{result} = v{result}\n")));
    let syntax = shown.join(", ");
    text + &format!(
        "  intrinsic \"llvm.{name}\"\n  syntax \"{name} {syntax}\"\n  encoding 0x0f 0x0c {code:#04x}{bits}\n}}\n"
    )
}
