//! One random operation that gives a wanted type, guarded so that its result is always defined.

use std::fmt::Write;

use super::types::{Element, Type};
use super::{Generator, Theme};

const INT_PREDICATES: [&str; 12] = ["eq", "ne", "eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"];
const FLOAT_PREDICATES: [&str; 14] =
    ["oeq", "ogt", "oge", "olt", "ole", "one", "ord", "uno", "ueq", "ugt", "uge", "ult", "ule", "une"];

impl Generator {
    pub(super) fn operation(&mut self, ty: Type, depth: u32) -> String {
        match self.random.u32(..20) {
            0..=9 if self.theme == Theme::Calls => self.call(ty, depth),
            0..=3 if self.theme == Theme::Vectors => self.rearrange(ty, depth),
            4..=7 if ty.bits() == 1 => self.condition(ty, depth),
            4..=7 => self.cast(ty, depth),
            8..=11 => self.choose(ty, depth),
            12 if ty.lanes == 0 && [8, 16, 32, 64].contains(&ty.bits()) => self.through_memory(ty, depth),
            _ if ty.is_float() => self.float_arithmetic(ty, depth),
            _ => self.int_arithmetic(ty, depth),
        }
    }

    fn pair(&mut self, ty: Type, depth: u32) -> (String, String) {
        let (first, second) = (self.value(ty, depth), self.operand(ty, depth));
        if self.one_in(4) { (second, first) } else { (first, second) }
    }

    fn uniform(&mut self, name: &str, ty: Type, args: &[&str]) -> String {
        self.intrinsic(ty, name, &[ty], &args.iter().map(|&arg| (ty, arg)).collect::<Vec<_>>())
    }

    fn shift_count(&mut self, ty: Type, depth: u32) -> String {
        let bits = u128::from(ty.bits());
        if bits == 1 || self.one_in(2) {
            let same = self.one_in(2).then(|| self.random.u128(..bits));
            return ty.constant(|| same.unwrap_or_else(|| self.random.u128(..bits)));
        }
        let count = self.value(ty, depth);
        let (op, bound) = if bits.is_power_of_two() { ("and", bits - 1) } else { ("urem", bits) };
        self.emit(format!("{op} {ty} {count}, {}", ty.splat(bound)))
    }

    /// Neither 0 nor -1.
    fn divisor(&mut self, ty: Type, depth: u32) -> String {
        let is_safe = |bits: &u128| *bits != 0 && bits.count_ones() != ty.bits();
        if self.one_in(2) {
            let same = Some(ty.edge(&mut self.random)).filter(is_safe);
            return ty.constant(|| same.or(Some(ty.edge(&mut self.random)).filter(is_safe)).unwrap_or(1));
        }
        let value = self.value(ty, depth);
        let above = self.emit(format!("add {ty} {value}, {}", ty.splat(1)));
        let is_unsafe = self.emit(format!("icmp ule {ty} {above}, {}", ty.splat(1)));
        self.emit(format!("select {} {is_unsafe}, {ty} {}, {ty} {value}", ty.int(1), ty.splat(1)))
    }

    fn with_overflow(&mut self, ty: Type, depth: u32) -> [String; 2] {
        let (name, (a, b)) = (self.pick(&["sadd", "uadd", "ssub", "usub", "smul", "umul"]), self.pair(ty, depth));
        let both = format!("{{{ty}, {}}}", ty.int(1));
        let result = self.intrinsic(&both, &format!("{name}.with.overflow"), &[ty], &[(ty, &a), (ty, &b)]);
        let members = [0, 1].map(|member| self.emit(format!("extractvalue {both} {result}, {member}")));
        self.values.extend([ty, ty.int(1)].into_iter().zip(members.clone()));
        members
    }

    fn int_arithmetic(&mut self, ty: Type, depth: u32) -> String {
        match self.random.u32(..22) {
            0..=3 => {
                let (op, a, count) =
                    (self.pick(&["shl", "lshr", "ashr"]), self.value(ty, depth), self.shift_count(ty, depth));
                self.emit(format!("{op} {ty} {a}, {count}"))
            }
            4 | 5 if ty.bits() > 1 => {
                let (op, a, b) =
                    (self.pick(&["sdiv", "udiv", "srem", "urem"]), self.value(ty, depth), self.divisor(ty, depth));
                self.emit(format!("{op} {ty} {a}, {b}"))
            }
            6 | 7 => {
                let name = self.pick(&["smin", "smax", "umin", "umax", "sadd.sat", "uadd.sat", "ssub.sat", "usub.sat"]);
                let (a, b) = self.pair(ty, depth);
                self.uniform(name, ty, &[&a, &b])
            }
            8 => {
                let (name, a) = (self.pick(&["abs", "ctlz", "cttz"]), self.value(ty, depth));
                self.intrinsic(ty, name, &[ty], &[(ty, &a), (Type::scalar(Element::Int(1)), "false")])
            }
            9 => {
                let names = &["ctpop", "bitreverse", "bswap"][..2 + usize::from(ty.bits().is_multiple_of(16))];
                let (name, a) = (self.pick(names), self.value(ty, depth));
                self.uniform(name, ty, &[&a])
            }
            10 => {
                let (name, (a, b), count) = (self.pick(&["fshl", "fshr"]), self.pair(ty, depth), self.operand(ty, 0));
                let low = if self.one_in(2) { &a } else { &b };
                self.uniform(name, ty, &[&a, low, &count])
            }
            11 => self.with_overflow(ty, depth)[0].clone(),
            12 if ty.bits() > 1 && self.one_in(2) => {
                let (name, from) = (self.pick(&["scmp", "ucmp"]), ty.of(self.any_int()));
                let (a, b) = self.pair(from, depth);
                self.intrinsic(ty, name, &[ty, from], &[(from, &a), (from, &b)])
            }
            _ => {
                let (op, (a, b)) =
                    (self.pick(&["add", "add", "sub", "mul", "and", "and", "or", "xor"]), self.pair(ty, depth));
                self.emit(format!("{op} {ty} {a}, {b}"))
            }
        }
    }

    fn float_arithmetic(&mut self, ty: Type, depth: u32) -> String {
        let (a, b) = self.pair(ty, depth);
        match self.random.u32(..10) {
            0 => self.emit(format!("fneg {ty} {a}")),
            1 | 2 => {
                let name = self.pick(&["fabs", "fabs", "sqrt", "floor", "ceil", "trunc", "rint", "round", "roundeven"]);
                self.uniform(name, ty, &[&a])
            }
            3 => {
                let sign = self.settle(ty, &b);
                self.uniform("copysign", ty, &[&a, &sign])
            }
            4 if ty.bits() <= 64 && self.one_in(2) => {
                let name = self.pick(&["minimum", "maximum"]);
                self.uniform(name, ty, &[&a, &b])
            }
            4 => {
                // Either zero may be the extreme of two.
                let name = self.pick(&["minnum", "maxnum"]);
                let extreme = self.uniform(name, ty, &[&a, &b]);
                self.emit(format!("fadd {ty} {extreme}, zeroinitializer"))
            }
            5 if ty.bits() > 16 => {
                let c = self.operand(ty, 0);
                self.uniform("fma", ty, &[&a, &b, &c])
            }
            _ => {
                let op = self.pick(&["fadd", "fadd", "fsub", "fsub", "fmul", "fmul", "fdiv", "fdiv", "frem"]);
                self.emit(format!("{op} {ty} {a}, {b}"))
            }
        }
    }

    fn compare(&mut self, ty: Type, a: &str, b: &str) -> String {
        let (op, predicates) =
            if ty.is_float() { ("fcmp", &FLOAT_PREDICATES[..]) } else { ("icmp", &INT_PREDICATES[..]) };
        let predicate = self.pick(predicates);
        self.emit(format!("{op} {predicate} {ty} {a}, {b}"))
    }

    fn condition(&mut self, ty: Type, depth: u32) -> String {
        let from = ty.of(self.any_element());
        match self.random.u32(..8) {
            0 if from.is_float() => {
                let (value, classes) =
                    (self.value(from, depth), (self.random.u32(..256) << 2 | self.pick(&[0, 3])).to_string());
                self.intrinsic(ty, "is.fpclass", &[from], &[(from, &value), (Type::scalar(Element::Int(32)), &classes)])
            }
            0 => self.with_overflow(from, depth)[1].clone(),
            // The flags of the operation may serve for the comparison.
            1..=3 => {
                let value = self.value(from, depth.max(1));
                self.compare(from, &value, "zeroinitializer")
            }
            _ => {
                let (a, b) = self.pair(from, depth);
                self.compare(from, &a, &b)
            }
        }
    }

    /// A selection, or a branch and a phi.
    fn choose(&mut self, ty: Type, depth: u32) -> String {
        let (a, b) = self.pair(ty, depth);
        let test = if self.one_in(4) { ty.lane().int(1) } else { ty.int(1) };
        let condition = match self.random.u32(..5) {
            0 if test.lanes == ty.lanes => self.compare(ty, &a, &b),
            1 => self.value(test, depth),
            _ => self.condition(test, depth),
        };
        if test.lanes > 0 || self.one_in(2) {
            return self.emit(format!("select {test} {condition}, {ty} {a}, {ty} {b}"));
        }
        let [yes, no, join] = [(); 3].map(|()| self.fresh_name());
        self.statement(format!("br i1 {condition}, label %{yes}, label %{no}"));
        writeln!(self.body, "{yes}:\n  br label %{join}\n{no}:\n  br label %{join}\n{join}:").ok();
        self.emit(format!("phi {ty} [{a}, %{yes}], [{b}, %{no}]"))
    }

    fn cast(&mut self, ty: Type, depth: u32) -> String {
        let mut from = ty.of(self.any_element());
        if self.theme == Theme::Vectors && self.one_in(3) {
            let lanes = ty.total_bits() / from.bits();
            if lanes * from.bits() == ty.total_bits() && lanes <= super::MAX_LANES {
                from.lanes = if lanes == 1 { 0 } else { lanes };
                return self.reinterpret(from, ty, depth);
            }
        }
        if from.is_float() != ty.is_float() && from.bits() == ty.bits() && self.one_in(2) {
            return self.reinterpret(from, ty, depth);
        }
        let (value, is_signed) = (self.value(from, depth), self.one_in(2));
        let op = match (from.is_float(), ty.is_float()) {
            _ if from == ty => "freeze",
            (false, false) if from.bits() > ty.bits() => "trunc",
            (false, false) => ["zext", "sext"][usize::from(is_signed)],
            (true, true) => ["fpext", "fptrunc"][usize::from(from.bits() > ty.bits())],
            (false, true) => ["uitofp", "sitofp"][usize::from(is_signed)],
            (true, false) => return self.float_to_int(from, ty, &value, is_signed),
        };
        self.emit(if from == ty { format!("{op} {ty} {value}") } else { format!("{op} {from} {value} to {ty}") })
    }

    fn reinterpret(&mut self, from: Type, to: Type, depth: u32) -> String {
        let value = self.value(from, depth);
        let value = if from.is_float() { self.settle(from, &value) } else { value };
        let cast = self.emit(format!("bitcast {from} {value} to {to}"));
        if to.is_float() { self.settle(to, &cast) } else { cast }
    }

    fn float_to_int(&mut self, from: Type, to: Type, value: &str, is_signed: bool) -> String {
        let op = if is_signed { "fptosi" } else { "fptoui" };
        if self.one_in(3) {
            return self.intrinsic(to, &format!("{op}.sat"), &[to, from], &[(from, value)]);
        }
        let power = to.bits() as i32 - i32::from(is_signed);
        let [low, high] = [from.float(true, if is_signed { power } else { 0 }, 0), from.float(false, power, 0)];
        let above = self.emit(format!("fcmp ogt {from} {value}, {}", from.splat(low)));
        let below = self.emit(format!("fcmp olt {from} {value}, {}", from.splat(high)));
        let fits = self.emit(format!("and {} {above}, {below}", to.int(1)));
        let safe = self.emit(format!("select {} {fits}, {from} {value}, {from} zeroinitializer", to.int(1)));
        self.emit(format!("{op} {from} {safe} to {to}"))
    }

    /// An update of memory, atomic or not. The cell is among the results.
    fn through_memory(&mut self, ty: Type, depth: u32) -> String {
        let (a, b) = self.pair(ty, depth);
        let (cell, order) =
            (self.emit("getelementptr i8, ptr %out, i64 176".into()), self.pick(&["monotonic", "seq_cst"]));
        let access = format!("ptr {cell} {order}, align {}", ty.bits() / 8);
        self.statement(format!("store atomic {ty} {a}, {access}"));
        if ty.is_float() {
            let op = self.pick(&["xchg", "fadd", "fsub"]);
            self.emit(format!("atomicrmw {op} ptr {cell}, {ty} {b} {order}"));
            let new = self.emit(format!("load atomic {ty}, {access}"));
            self.statement(format!("store {ty} zeroinitializer, ptr {cell}"));
            return new;
        }
        match self.random.u32(..4) {
            0 => {
                let new = self.operand(ty, 0);
                let both = self.emit(format!("cmpxchg ptr {cell}, {ty} {b}, {ty} {new} {order} {order}"));
                let [old, is_done] =
                    [0, 1].map(|member| self.emit(format!("extractvalue {{{ty}, i1}} {both}, {member}")));
                self.emit(format!("select i1 {is_done}, {ty} {new}, {ty} {old}"))
            }
            1 => {
                let (op, old) =
                    (self.pick(&["add", "sub", "and", "or", "xor"]), self.emit(format!("load {ty}, ptr {cell}")));
                let new = self.emit(format!("{op} {ty} {old}, {b}"));
                self.statement(format!("store {ty} {new}, ptr {cell}"));
                self.pick(&[&new, &old, &b]).clone()
            }
            _ => {
                let op = self.pick(&["xchg", "add", "sub", "and", "nand", "or", "xor", "max", "min", "umax", "umin"]);
                let old = self.emit(format!("atomicrmw {op} ptr {cell}, {ty} {b} {order}"));
                if self.one_in(2) { old } else { self.emit(format!("load atomic {ty}, {access}")) }
            }
        }
    }

    fn lane_index(&mut self, lanes: u32) -> String {
        if self.one_in(3) { self.emit(format!("urem i64 %k, {lanes}")) } else { self.random.u32(..lanes).to_string() }
    }

    fn rearrange(&mut self, ty: Type, depth: u32) -> String {
        let from = if ty.lanes > 0 && !self.one_in(3) { ty } else { self.vector_of(ty.element) };
        let (a, b) = self.pair(from, depth);
        if ty.lanes == 0 {
            let names = ["add", "mul", "and", "or", "xor", "smin", "smax", "umin", "umax"];
            let (name, index) =
                (self.pick(if ty.is_float() { &["fadd", "fmul"] } else { &names }), self.lane_index(from.lanes));
            if self.one_in(3) {
                return self.emit(format!("extractelement {from} {a}, i64 {index}"));
            }
            let start = self.operand(ty, 0);
            let args = [(ty, &*start), (from, &a)];
            return self.intrinsic(ty, &format!("vector.reduce.{name}"), &[from], &args[usize::from(!ty.is_float())..]);
        }
        if from == ty && self.one_in(4) {
            let (element, index) = (self.operand(ty.lane(), depth), self.lane_index(ty.lanes));
            return self.emit(format!("insertelement {ty} {a}, {} {element}, i64 {index}", ty.lane()));
        }
        let (lanes, pattern, start) = (from.lanes, self.random.u32(..8), self.random.u32(..from.lanes));
        let mut positions = 0..;
        let mask = ty.int(32).constant(|| {
            let lane = positions.next().unwrap_or(0);
            let source = match pattern {
                0 => start,
                1 => start + lane,
                2 => lane / 2 + lane % 2 * lanes + start % 2 * (lanes / 2),
                3 => 2 * lane + start % 2,
                4 => lane + self.random.u32(..2) * lanes,
                5 => self.random.u32(..lanes),
                6 => lane ^ start,
                _ => self.random.u32(..),
            };
            (source % (2 * lanes)).into()
        });
        self.emit(format!("shufflevector {from} {a}, {from} {b}, {} {mask}", ty.int(32)))
    }

    /// Sends many arguments to the partner, which sends them back in reverse, to a function that returns one.
    fn call(&mut self, ty: Type, depth: u32) -> String {
        let mut params = Vec::new();
        for _ in 0..self.random.u32(..20) {
            let element = self.any_element();
            let is_vector = [8, 32, 64].contains(&Type::scalar(element).bits()) && self.one_in(6);
            let other = Type { element, lanes: if is_vector { 128 / Type::scalar(element).bits() } else { 0 } };
            params.push((other, self.operand(other, 0)));
        }
        let chosen = self.random.usize(..=params.len());
        params.insert(chosen, (ty, self.value(ty, depth)));
        let (mut formal, mut actual) = (Vec::new(), Vec::new());
        for (position, (ty, arg)) in params.iter().enumerate() {
            let is_narrow = ty.lanes == 0 && !ty.is_float() && ty.bits() < 32;
            let extension = if is_narrow { self.pick(&["", "zeroext ", "signext "]) } else { "" };
            let extension = if ty.bits() == 1 && is_narrow { "zeroext " } else { extension };
            formal.push(format!("{ty} {extension}%p{position}"));
            actual.push(format!("{ty} {extension}{arg}"));
        }
        let (name, forward) = (self.fresh_name(), formal.join(", "));
        formal.reverse();
        let backward = formal.join(", ");
        let (there, back) = (format!("{ty} @there.{name}({forward})"), format!("{ty} @back.{name}({backward})"));
        let Self { program, .. } = self;
        writeln!(program.partner, "declare {back}\ndefine {there} {{\n  %r = call {back}\n  ret {ty} %r\n}}").ok();
        writeln!(program.main, "declare {there}\ndefine {back} {{\n  ret {ty} %p{chosen}\n}}").ok();
        self.emit(format!("call {ty} @there.{name}({})", actual.join(", ")))
    }
}
