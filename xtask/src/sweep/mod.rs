//! Random programs that apply every operation at every type to edge values, which real programs seldom do.
//!
//! Each function computes one small expression that has no undefined result. `main` calls it with many operands and
//! prints a hash of the results, so the first line that differs from the oracle's names the function at fault.

mod operations;
pub mod types;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use clap::ValueEnum;

use self::types::{Element, Type, ones};

const FUNCTIONS: usize = 300;
/// Each of a function's three indices into the tables of operands is below this.
const INDICES: u32 = 24;
const MAX_LANES: u32 = 32;
const MAX_VECTOR_BITS: u32 = 512;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Theme {
    /// The widths that C has
    Integers,
    /// Any width up to 128 bits
    OddIntegers,
    Floats,
    Vectors,
    /// Values go to code that the oracle compiled, and from there back
    Calls,
}

pub struct Program {
    pub main: String,
    /// A module for the oracle to compile, which `main` is linked with.
    pub partner: String,
}

struct Generator {
    random: fastrand::Rng,
    theme: Theme,
    has_x87: bool,
    body: String,
    /// Those of the function at hand, for using again.
    values: Vec<(Type, String)>,
    names: usize,
    /// The element type of each table, and the width of its entries.
    tables: BTreeSet<(Type, u32)>,
    declarations: BTreeMap<String, String>,
    program: Program,
}

pub fn generate(theme: Theme, seed: u64, has_x87: bool) -> Program {
    let mut generator = Generator {
        random: fastrand::Rng::with_seed(seed << 8 | theme as u64),
        theme,
        has_x87,
        body: String::new(),
        values: Vec::new(),
        names: 0,
        tables: BTreeSet::new(),
        declarations: BTreeMap::new(),
        program: Program { main: String::new(), partner: String::new() },
    };
    (0..FUNCTIONS).for_each(|number| generator.function(number));
    generator.finish()
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    fn any_int(&mut self) -> Element {
        Element::Int(match self.theme {
            Theme::OddIntegers => self.pick(&[1, 2, 3, 7, 8, 9, 17, 24, 31, 32, 33, 48, 63, 64, 65, 96, 127, 128]),
            Theme::Vectors if self.random.u32(..12) == 0 => self.pick(&[1, 1, 4, 24]),
            Theme::Vectors => self.pick(&[8, 16, 32, 64]),
            _ => self.pick(&[1, 8, 8, 16, 16, 32, 32, 32, 64, 64, 64, 128]),
        })
    }

    fn any_float(&mut self) -> Element {
        Element::Float(if self.theme == Theme::Vectors {
            self.pick(&[32, 64])
        } else {
            self.pick(&[16, 32, 32, 64, 64, if self.has_x87 { 80 } else { 128 }, 128])
        })
    }

    fn any_element(&mut self) -> Element {
        let is_float = match self.theme {
            Theme::Integers | Theme::OddIntegers => false,
            Theme::Floats => !self.one_in(4),
            Theme::Vectors | Theme::Calls => self.one_in(3),
        };
        if is_float { self.any_float() } else { self.any_int() }
    }

    fn vector_of(&mut self, element: Element) -> Type {
        let bits = Type::scalar(element).bits();
        let lanes = if self.one_in(2) { 128 / bits } else { self.pick(&[1, 2, 2, 3, 4, 4, 5, 8, 8, 16, 32]) };
        Type { element, lanes: lanes.min(MAX_VECTOR_BITS / bits).min(MAX_LANES) }
    }

    fn any_type(&mut self) -> Type {
        let element = self.any_element();
        if self.theme == Theme::Vectors && !self.one_in(8) { self.vector_of(element) } else { Type::scalar(element) }
    }

    fn fresh_name(&mut self) -> String {
        self.names += 1;
        format!("n{}", self.names)
    }

    fn statement(&mut self, text: String) {
        writeln!(self.body, "  {text}").ok();
    }

    fn emit(&mut self, text: String) -> String {
        let name = format!("%{}", self.fresh_name());
        self.statement(format!("{name} = {text}"));
        name
    }

    fn intrinsic(&mut self, result: impl ToString, name: &str, overloads: &[Type], args: &[(Type, &str)]) -> String {
        let name = overloads.iter().fold(format!("@llvm.{name}"), |name, ty| format!("{name}.{}", ty.suffix()));
        let params: Vec<_> = args.iter().map(|(ty, _)| ty.to_string()).collect();
        let (result, args) = (result.to_string(), args.iter().map(|(ty, arg)| format!("{ty} {arg}")));
        self.declarations.insert(name.clone(), format!("declare {result} {name}({})\n", params.join(", ")));
        self.emit(format!("call {result} {name}({})", args.collect::<Vec<_>>().join(", ")))
    }

    fn constant(&mut self, ty: Type) -> String {
        if self.one_in(2) { ty.splat(ty.edge(&mut self.random)) } else { ty.constant(|| ty.edge(&mut self.random)) }
    }

    /// An operand from a table. An integer may be cut from a wider one, which leaves garbage above it.
    fn load(&mut self, ty: Type) -> String {
        let widened = if ty.lanes == 0 && self.one_in(2) { 64 } else { 8 };
        let stored = if ty.is_float() { ty } else { ty.int(ty.bits().next_power_of_two().max(widened)) };
        self.tables.insert((ty.lane(), stored.bits()));
        let (table, index) = (format!("@{}.{}", ty.lane().suffix(), stored.bits()), self.pick(&["%i", "%j", "%k"]));
        let address = self.emit(format!("getelementptr {}, ptr {table}, i64 {index}", stored.lane()));
        let volatile = self.pick(&["", "volatile "]);
        let value = self.emit(format!("load {volatile}{stored}, ptr {address}, align 1"));
        if stored == ty { value } else { self.emit(format!("trunc {stored} {value} to {ty}")) }
    }

    fn value(&mut self, ty: Type, depth: u32) -> String {
        let earlier = self.values.iter().rev().find(|value| value.0 == ty).map(|value| value.1.clone());
        let value = match earlier {
            Some(value) if self.one_in(6) => return value,
            _ if depth == 0 => self.load(ty),
            _ => self.operation(ty, depth - 1),
        };
        self.values.push((ty, value.clone()));
        value
    }

    /// A further operand: often a constant, and seldom deep.
    fn operand(&mut self, ty: Type, depth: u32) -> String {
        let depth = if self.one_in(3) { depth } else { 0 };
        if self.one_in(3) { self.constant(ty) } else { self.value(ty, depth) }
    }

    /// Makes all NaNs alike, since their bits are not specified.
    fn settle(&mut self, ty: Type, value: &str) -> String {
        let is_nan = self.emit(format!("fcmp uno {ty} {value}, {value}"));
        self.emit(format!("select {} {is_nan}, {ty} {}, {ty} {value}", ty.int(1), ty.splat(ty.nan())))
    }

    fn record(&mut self, ty: Type, value: String, offset: u32) {
        let (extension, least) =
            (self.pick(&["zext", "sext"]), if ty.lanes == 0 { self.pick(&[8, 8, 32, 64]) } else { 8 });
        let stored = if ty.is_float() { ty } else { ty.int(ty.bits().next_power_of_two().max(least)) };
        let value = match ty.is_float() {
            true => self.settle(ty, &value),
            false if stored == ty => value,
            false => self.emit(format!("{extension} {ty} {value} to {stored}")),
        };
        let address = self.emit(format!("getelementptr i8, ptr %out, i64 {offset}"));
        self.statement(format!("store {stored} {value}, ptr {address}, align 1"));
    }

    fn function(&mut self, number: usize) {
        let (ty, depth) = (self.any_type(), self.pick(&[1, 1, 2, 2, 3, 4]));
        self.values.clear();
        let result = self.value(ty, depth);
        self.record(ty, result, 0);
        if self.one_in(3) {
            let (ty, value) = self.values[self.random.usize(..self.values.len())].clone();
            if ty.total_bits() <= MAX_VECTOR_BITS / 2 {
                self.record(ty, value, 128);
            }
        }
        let body = std::mem::take(&mut self.body);
        let parameters = "i64 %i, i64 %j, i64 %k, ptr %out";
        writeln!(self.program.main, "define void @f{number}({parameters}) {{\n{body}  ret void\n}}\n").ok();
    }

    fn finish(mut self) -> Program {
        let text = &mut self.program.main;
        for &(ty, bits) in &self.tables {
            let stored = if ty.is_float() { ty } else { ty.int(bits) };
            let mut entry = || {
                let bits = ty.edge(&mut self.random) | self.random.u128(..) & !ones(ty.bits());
                format!("{stored} {}", stored.splat(bits))
            };
            let entries: Vec<_> = (0..INDICES + MAX_LANES).map(|_| entry()).collect();
            let (name, count) = (ty.suffix(), entries.len());
            writeln!(text, "@{name}.{bits} = internal global [{count} x {stored}] [{}]", entries.join(", ")).ok();
        }
        text.extend(self.declarations.into_values());
        let functions: Vec<_> = (0..FUNCTIONS).map(|number| format!("ptr @f{number}")).collect();
        writeln!(text, "@functions = internal constant [{FUNCTIONS} x ptr] [{}]", functions.join(", ")).ok();
        writeln!(text, "@function_count = internal constant i64 {FUNCTIONS}").ok();
        writeln!(text, "@index_count = internal constant i64 {INDICES}\n{}", include_str!("main.ll")).ok();
        self.program
    }
}
