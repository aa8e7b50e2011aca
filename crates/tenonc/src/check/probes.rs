//! A small function for each operation of the IR that programs commonly have.

use tenonc_ir::Type;
use tenonc_isa::Isa;

/// The names of all of their own symbols start with this.
pub(super) const PREFIX: &str = "probe.";

const INTS: [Type; 4] = [Type::I32, Type::I8, Type::I16, Type::I64];
const FLOATS: [Type; 2] = [Type::F32, Type::F64];
const INT_OPERATIONS: [&str; 13] =
    ["add", "sub", "mul", "sdiv", "udiv", "srem", "urem", "and", "or", "xor", "shl", "lshr", "ashr"];
const INT_PREDICATES: [&str; 10] = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"];
const FLOAT_PREDICATES: [&str; 8] = ["oeq", "une", "olt", "ole", "ogt", "oge", "ord", "ueq"];
const BRANCH: &str = "br i1 %c, label %yes, label %no\nyes:\ncall void @probe.callee()\nret void\nno:\nret void";

pub(super) struct Probe {
    pub operation: String,
    pub types: String,
    /// What follows `define`, with `@` for its name.
    function: String,
}

#[derive(Default)]
struct Probes(Vec<Probe>);

fn spell(ty: Type) -> String {
    match ty {
        _ if ty.is_vector() => format!("<{} x {}>", ty.lanes(), spell(ty.element())),
        Type::F32 => "float".to_owned(),
        Type::F64 => "double".to_owned(),
        _ => ty.to_string(),
    }
}

impl Probes {
    fn add(&mut self, operation: &str, types: impl ToString, result: &str, params: &str, body: &str) {
        let function = format!("{result} @({params}) nounwind {{\n{body}\n}}\n");
        self.0.push(Probe { operation: operation.to_owned(), types: types.to_string(), function });
    }

    /// A function that returns what one instruction gives.
    fn value(&mut self, operation: &str, types: impl ToString, result: &str, params: &str, instruction: &str) {
        self.add(operation, types, result, params, &format!("%r = {instruction}\nret {result} %r"));
    }

    fn of_type(&mut self, ty: Type) {
        let (t, is_int) = (&spell(ty), ty.element().is_int());
        let two = &format!("{t} %a, {t} %b");
        self.value("load", ty, t, "ptr %p", &format!("load {t}, ptr %p"));
        self.add("store", ty, "void", &format!("ptr %p, {t} %a"), &format!("store {t} %a, ptr %p\nret void"));
        let number =
            if is_int { (0x1234_5678_9abc_def1_u64 >> (64 - ty.element_bits())).to_string() } else { "1.5".into() };
        let constant = if ty.is_vector() { format!("splat ({} {number})", spell(ty.element())) } else { number };
        self.add("constants", ty, t, "", &format!("ret {t} {constant}"));
        for op in if is_int { &INT_OPERATIONS[..] } else { &["fadd", "fsub", "fmul", "fdiv"] } {
            self.value(op, ty, t, two, &format!("{op} {t} %a, %b"));
        }
        if !is_int {
            self.value("fneg", ty, t, two, &format!("fneg {t} %a"));
        }
        self.value("select", ty, t, &format!("i1 %c, {two}"), &format!("select i1 %c, {t} %a, {t} %b"));
        let (compare, predicates) =
            if is_int { ("icmp", &INT_PREDICATES[..]) } else { ("fcmp", &FLOAT_PREDICATES[..]) };
        let truth = &spell(ty.with_element(Type::I1));
        for predicate in predicates {
            let test = format!("%c = {compare} {predicate} {t} %a, %b");
            self.add(&format!("{compare} {predicate}"), ty, truth, two, &format!("{test}\nret {truth} %c"));
            if ty == Type::I32 {
                self.add(&format!("br on {compare} {predicate}"), "", "void", two, &format!("{test}\n{BRANCH}"));
            }
        }
        if ty.is_vector() {
            let lane = &spell(ty.element());
            self.value("extractelement", ty, lane, two, &format!("extractelement {t} %a, i32 1"));
            let params = format!("{t} %a, {lane} %x");
            self.value("insertelement", ty, t, &params, &format!("insertelement {t} %a, {lane} %x, i32 1"));
            let mask: Vec<_> = (1..=ty.lanes()).rev().map(|lane| format!("i32 {lane}")).collect();
            let shuffle = format!("shufflevector {two}, <{} x i32> <{}>", ty.lanes(), mask.join(", "));
            self.value("shufflevector", ty, t, two, &shuffle);
        }
    }

    fn cast(&mut self, op: &str, from: Type, to: Type) {
        let (source, result) = (spell(from), spell(to));
        self.value(
            op,
            format!("{from} to {to}"),
            &result,
            &format!("{source} %a"),
            &format!("{op} {source} %a to {result}"),
        );
    }

    fn casts(&mut self) {
        for narrow in INTS.into_iter().chain([Type::I1]) {
            for wide in INTS.into_iter().filter(|wide| wide.bits() > narrow.bits()) {
                self.cast("zext", narrow, wide);
                self.cast("sext", narrow, wide);
                self.cast("trunc", wide, narrow);
            }
        }
        for float in FLOATS {
            for int in [Type::I32, Type::I64] {
                ["sitofp", "uitofp"].into_iter().for_each(|op| self.cast(op, int, float));
                ["fptosi", "fptoui"].into_iter().for_each(|op| self.cast(op, float, int));
            }
            self.cast("bitcast", float, float.as_int());
            self.cast("bitcast", float.as_int(), float);
        }
        self.cast("fpext", Type::F32, Type::F64);
        self.cast("fptrunc", Type::F64, Type::F32);
    }

    fn control(&mut self, word: Type) {
        let mut whole = |operation, params: &str, body: &str| self.add(operation, "", "void", params, body);
        whole("br", "i1 %c", BRANCH);
        let cases: String = (0..8).map(|case| format!("{word} {case}, label %b{case} ")).collect();
        let block = |case| format!("\nb{case}:\nstore volatile {word} {case}, ptr %p\nret void");
        let blocks: String = (0..9).map(block).collect();
        whole("switch", &format!("{word} %a, ptr %p"), &format!("switch {word} %a, label %b8 [{cases}]{blocks}"));
        whole("call", "", "call void @probe.callee()\nret void");
        let extended =
            "call void %p(i8 signext %a, i16 signext %b, i8 zeroext %a, i16 zeroext %b, i1 zeroext %c)\nret void";
        whole("extended arguments", "ptr %p, i8 %a, i16 %b, i1 %c", extended);
        whole("call through a pointer", "ptr %p", "call void %p()\nret void");
        whole("arguments on the stack", "ptr %p", &format!("call void %p({})\nret void", ["ptr %p"; 40].join(", ")));
        whole("the address of a variable", "ptr %p", "store ptr @probe.variable, ptr %p\nret void");
        for (operation, size) in
            [("alloca", "i8"), ("a large alloca", "[20000 x i8]"), ("a dynamic alloca", "i8, i16 %n")]
        {
            whole(operation, "i16 %n", &format!("%p = alloca {size}\ncall void @probe.callee(ptr %p)\nret void"));
        }
        whole("va_start", "ptr %p, ...", "call void @llvm.va_start.p0(ptr %p)\nret void");
        whole("atomicrmw", "ptr %p", &format!("%r = atomicrmw add ptr %p, {word} 1 seq_cst\nret void"));
        whole("cmpxchg", "ptr %p", &format!("%r = cmpxchg ptr %p, {word} 0, {word} 1 seq_cst seq_cst\nret void"));
        whole("fence", "", "fence seq_cst\nret void");
    }
}

/// Scalars are tried at C's types, and vectors at those that the target's registers hold.
pub(super) fn all(isa: &Isa) -> Vec<Probe> {
    let held = isa.classes.values().iter().flat_map(|class| class.types.iter().copied());
    let is_usual = |ty: &Type| ty.is_vector() && (INTS.contains(&ty.element()) || FLOATS.contains(&ty.element()));
    let mut vectors: Vec<Type> = held.filter(is_usual).collect();
    vectors.sort_unstable();
    vectors.dedup();
    let mut probes = Probes::default();
    INTS.into_iter().chain(FLOATS).chain(vectors).for_each(|ty| probes.of_type(ty));
    probes.casts();
    probes.control(isa.pointer);
    probes.0
}

/// LLVM's text for a module that defines them, in order.
pub(super) fn module(probes: &[Probe]) -> String {
    let define = |(number, probe): (usize, &Probe)| {
        format!("define {}", probe.function.replacen('@', &format!("@{PREFIX}{number}"), 1))
    };
    probes.iter().enumerate().map(define).collect::<String>()
        + "declare dso_local void @probe.callee()\ndeclare void @llvm.va_start.p0(ptr)\n@probe.variable = external dso_local global i8\n"
}
