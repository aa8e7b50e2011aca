//! Random kernels that are mostly control flow, on values that differ between lanes and on ones that do not.

use fastrand::Rng;

const WORDS: [&str; 6] = ["a", "b", "c", "d", "u", "v"];
const LABELS: usize = 3;

struct Generator {
    rng: Rng,
    /// The counters of the loops around the present place.
    loops: usize,
    /// How many labels have been placed.
    labels: usize,
    may_call: bool,
}

pub fn kernel(seed: u64) -> String {
    let mut generator = Generator { rng: Rng::with_seed(seed), loops: 0, labels: 0, may_call: false };
    let helper = generator.body(4);
    generator.may_call = true;
    let (body, items) = (generator.body(8), generator.pick(&["32", "40", "7"]));
    format!(
        "// launch: {items} by {items}\n#include \"kernel.h\"\n\n\
         CALLED uint helper(global uint *out, global const uint *in, uint n, uint i, uint seed) {{\n{helper}\
         return hash;\n}}\n\n\
         KERNEL {{\nuint i = ITEM(0), seed = in[i + 64];\n{body}out[i] = hash;\n}}\n"
    )
}

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.rng.usize(..choices.len())]
    }

    fn body(&mut self, count: usize) -> String {
        self.labels = 0;
        let statements: String = (0..count).map(|_| self.statement(3)).collect();
        let labels: String = (self.labels..LABELS).map(|number| format!("label{number}: ")).collect();
        format!(
            "uint a = in[i], b = seed, c = i, d = 0, u = n, v = in[n], k0 = 0, k1 = 0, k2 = 0, fuel = 3, table[4] = {{1, 2, 3, 4}};\n\
             ulong wide = v; float real = 1; bool p = a & 1, q = v & 2;\n{statements}{labels};\n\
             uint hash = ((((a * 3 + b) * 5 + c) * 7 + d) * 9 + u) * 11 + v + (wide >> 20) + as_uint(real) + p + 2 * q + k0 + k1;\n"
        )
    }

    fn word(&mut self, is_uniform: bool, depth: u32) -> String {
        if depth == 0 {
            return match self.rng.u8(..6) {
                0 => format!("{}u", self.rng.u32(..) >> self.rng.u32(..32)),
                1 => self.pick(&["k0", "k1", "k2"]).to_owned(),
                _ => self.pick(&WORDS[if is_uniform { 4 } else { 0 }..]).to_owned(),
            };
        }
        let [x, y] = [depth - 1, 0].map(|depth| self.word(is_uniform, depth));
        match self.rng.u8(..16) {
            0 => format!("({x} {} ({y} & 31))", self.pick(&["<<", ">>"])),
            1 => format!("({x} {} ({y} | 1))", self.pick(&["/", "%"])),
            2 | 3 => format!("in[{x} & 255]"),
            4 => format!("({} ? {x} : {y})", self.truth(is_uniform)),
            5 => format!("(uint)(wide >> ({x} & 63))"),
            6 => format!("(uint)({}){x}", self.pick(&["char", "ushort", "uchar", "short"])),
            7 if !is_uniform => format!("table[{x} & 3]"),
            8 if !is_uniform => format!("out[64 + ({x} & 3) * 64 + i]"),
            _ => format!("({x} {} {y})", self.pick(&["+", "-", "*", "^", "&", "|", "+", "^"])),
        }
    }

    fn truth(&mut self, is_uniform: bool) -> String {
        let x = self.word(is_uniform, 0);
        match self.rng.u8(..8) {
            0 => if is_uniform { "q" } else { "p" }.to_owned(),
            1 => format!("({} {} {})", self.truth(is_uniform), self.pick(&["&&", "||", "^"]), self.truth(true)),
            2 => format!("({x} < {})", self.word(is_uniform, 1)),
            3 => format!("(small({x}) > real)"),
            _ => format!("(({x} >> {} & {}) {} 0)", self.rng.u8(..6), self.pick(&["1", "3"]), self.pick(&["==", "!="])),
        }
    }

    fn block(&mut self, depth: u32) -> String {
        let statements: String = (0..self.rng.usize(1..4)).map(|_| self.statement(depth)).collect();
        format!("{{\n{statements}}}")
    }

    fn statement(&mut self, depth: u32) -> String {
        let is_uniform = self.rng.u8(..3) == 0;
        let (truth, word) = (self.truth(is_uniform), self.word(is_uniform, 2));
        let text = match self.rng.u8(if depth == 0 { 7 } else { 0 }..22) {
            0 | 1 => format!("if ({truth}) {}", self.block(depth - 1)),
            2 => format!("if ({truth}) {} else {}", self.block(depth - 1), self.block(depth - 1)),
            3..=5 => {
                let (counter, limit) = (format!("k{}", self.loops), self.word(is_uniform, 0));
                self.loops += 1;
                let body = self.block(depth - 1);
                self.loops -= 1;
                format!("for ({counter} = 0; {counter} < ({limit} & 3) + {}; {counter}++) {body}", self.rng.u8(..2))
            }
            6 => {
                let cases = ["case 0", "case 1", "case 5", "default"];
                let cases =
                    cases.map(|case| format!("{case}: {} {}\n", self.block(0), self.pick(&["break;", "break;", ""])));
                format!("switch ({word} & 7) {{\n{}}}", cases.concat())
            }
            7 | 8 if self.loops > 0 => format!("if ({truth}) {};", self.pick(&["break", "continue"])),
            9 => format!("if ({truth} && fuel && fuel--) goto label{};", self.rng.usize(..LABELS)),
            10 if self.labels < LABELS => {
                self.labels += 1;
                format!("label{}:;", self.labels - 1)
            }
            11 if self.rng.u8(..4) == 0 => format!("if ({truth}) return{};", if self.may_call { "" } else { " a + u" }),
            12 => format!("out[64 + ({} & 3) * 64 + i] += {word};", self.word(false, 0)),
            13 => format!("{} = {truth};", if is_uniform { "q" } else { "p" }),
            14 => format!("wide = wide * {word} + (wide >> 7);"),
            15 => format!("real = real * 0.5f - small({word});"),
            16 => format!("table[{} & 3] = {word};", self.word(false, 0)),
            17 if self.may_call => format!("d ^= helper(out, in, n, i, {word});"),
            _ => format!(
                "{} {} {word};",
                self.pick(if is_uniform { &WORDS[4..] } else { &WORDS[..4] }),
                self.pick(&["=", "+=", "^="])
            ),
        };
        text + "\n"
    }
}
