//! Generates LLVM IR of the shapes that tend to make code generators quadratic.
//!
//! The text grows linearly with N. Each module's `main` returns 0 only if the value that it computes equals the one
//! worked out here. No triple is set; any target with 64-bit pointers will do.

use std::io::{self, Write};

use anyhow::Result;
use clap::ValueEnum;

#[derive(clap::Args)]
pub struct Options {
    shape: Shape,
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    n: u64,
}

pub fn run(options: &Options) -> Result<()> {
    Ok(io::stdout().write_all(options.shape.module(options.n).as_bytes())?)
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Shape {
    /// One basic block with N load/compute/store groups on one array
    Block,
    /// One basic block with N independent constant stores, evenly spaced
    Stores,
    /// N if/else diamonds in a row; a store keeps each from becoming a select
    Diamonds,
    /// A switch of N cases, half dense and half sparse, that meet in one phi
    Switch,
    /// N call results, each live across all the later calls
    Live,
    /// N computed-goto handlers around one indirectbr, as clang emits them
    Interpreter,
    /// N escaping stack slots with lifetime markers, up to nine alive at once
    Allocas,
    /// Loops nested N deep; the outermost runs twice and the others once
    Nest,
    /// N tiny functions, called through a table
    Functions,
    /// A global array of N structs, each with padding and a relocation
    Initializer,
}

const SEED: u64 = 0x1234_5678_9ABC_DEF1;

/// Appends a formatted line.
macro_rules! emit {
    ($out:expr, $($format:tt)*) => {{
        $out.push_str(&format!($($format)*));
        $out.push('\n');
    }};
}

impl Shape {
    pub fn name(self) -> String {
        self.to_possible_value().expect("no shape is hidden").get_name().to_owned()
    }

    /// The text of a whole self-checking module.
    pub fn module(self, n: u64) -> String {
        // Each appends a definition of `i64 @run(i64 %seed)` and returns the value of `run(SEED)`.
        let define_run = match self {
            Self::Block => block,
            Self::Stores => stores,
            Self::Diamonds => diamonds,
            Self::Switch => switch,
            Self::Live => live,
            Self::Interpreter => interpreter,
            Self::Allocas => allocas,
            Self::Nest => nest,
            Self::Functions => functions,
            Self::Initializer => initializer,
        };
        let mut out = format!("; {} {n}\n@seed = global i64 {SEED}\n", self.name());
        let expected = define_run(&mut out, n);
        emit!(out, "define i32 @main() {{");
        emit!(out, "  %seed = load volatile i64, ptr @seed");
        emit!(out, "  %got = call i64 @run(i64 %seed)");
        emit!(out, "  %wrong = icmp ne i64 %got, u0x{expected:016X}");
        emit!(out, "  %status = zext i1 %wrong to i32");
        emit!(out, "  ret i32 %status\n}}");
        out
    }
}

/// A repeatable, well-mixed 31-bit number.
fn noise(i: u64) -> u64 {
    let x = (i + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (x ^ (x >> 31)).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 33
}

/// Folds a value into an order-sensitive checksum.
fn mix(sum: u64, value: u64) -> u64 {
    sum.wrapping_mul(31).wrapping_add(value)
}

/// Emits the IR counterpart of `mix`.
fn emit_mix(out: &mut String, result: &str, sum: &str, value: &str) {
    emit!(out, "  {result}.m = mul i64 {sum}, 31");
    emit!(out, "  {result} = add i64 {result}.m, {value}");
}

/// Mixes `%v{value}` into the checksum `%a{step}`, giving the next one.
fn emit_step(out: &mut String, step: u64, value: u64) {
    emit_mix(out, &format!("%a{}", step + 1), &format!("%a{step}"), &format!("%v{value}"));
}

/// Starts `@run`, with the checksum `%a0` set to the seed.
fn open_run(out: &mut String) {
    emit!(out, "define i64 @run(i64 %seed) noinline {{\nentry:\n  %a0 = add i64 %seed, 0");
}

/// Emits a `@run` that folds the `%v` that `body` derives from `%i`, for each `i` below `n`.
fn emit_fold_loop(out: &mut String, n: u64, setup: &str, body: &[&str]) {
    open_run(out);
    emit!(out, "{setup}\n  br label %loop\nloop:");
    emit!(out, "  %i = phi i64 [0, %entry], [%next, %loop]");
    emit!(out, "  %acc = phi i64 [%a0, %entry], [%sum, %loop]");
    emit!(out, "  {}", body.join("\n  "));
    emit_mix(out, "%sum", "%acc", "%v");
    emit!(out, "  %next = add i64 %i, 1");
    emit!(out, "  %more = icmp ult i64 %next, {n}");
    emit!(out, "  br i1 %more, label %loop, label %done\ndone:\n  ret i64 %sum\n}}");
}

fn list<T>(items: impl IntoIterator<Item = T>, text: impl Fn(T) -> String) -> String {
    items.into_iter().map(text).collect::<Vec<_>>().join(", ")
}

fn block(out: &mut String, n: u64) -> u64 {
    let mut memory = vec![0; n as usize];
    emit!(out, "@memory = global [{n} x i64] zeroinitializer");
    emit!(out, "@base = global ptr @memory");
    open_run(out);
    emit!(out, "  %p = load volatile ptr, ptr @base");
    let mut sum = SEED;
    for i in 0..n {
        let (source, target) = (noise(2 * i) % n, noise(2 * i + 1) % n);
        emit!(out, "  %s{i} = getelementptr i64, ptr %p, i64 {source}");
        emit!(out, "  %v{i} = load i64, ptr %s{i}");
        emit_step(out, i, i);
        emit!(out, "  %t{i} = getelementptr i64, ptr %p, i64 {target}");
        emit!(out, "  store i64 %a{}, ptr %t{i}", i + 1);
        sum = mix(sum, memory[source as usize]);
        memory[target as usize] = sum;
    }
    emit!(out, "  ret i64 %a{n}\n}}");
    sum
}

fn stores(out: &mut String, n: u64) -> u64 {
    const STRIDE: u64 = 5;
    emit!(out, "@memory = global [{} x i64] zeroinitializer", n * STRIDE);
    emit!(out, "define void @fill() noinline {{");
    for i in 0..n {
        emit!(out, "  store i64 {}, ptr getelementptr inbounds (i64, ptr @memory, i64 {})", noise(i), i * STRIDE);
    }
    emit!(out, "  ret void\n}}");
    let address = format!("%p = getelementptr [{STRIDE} x i64], ptr @memory, i64 %i");
    emit_fold_loop(out, n, "  call void @fill()", &[&address, "%v = load i64, ptr %p"]);
    (0..n).map(noise).fold(SEED, mix)
}

fn diamonds(out: &mut String, n: u64) -> u64 {
    emit!(out, "@sink = global i64 0");
    open_run(out);
    let mut sum = SEED;
    for i in 0..n {
        let (bit, k) = (1u64 << (noise(i) % 31), noise(i + n));
        emit!(out, "  %b{i} = and i64 %a{i}, {bit}");
        emit!(out, "  %c{i} = icmp ne i64 %b{i}, 0");
        emit!(out, "  br i1 %c{i}, label %then{i}, label %else{i}\nthen{i}:");
        emit_mix(out, &format!("%x{i}"), &format!("%a{i}"), &k.to_string());
        emit!(out, "  store volatile i64 %x{i}, ptr @sink");
        emit!(out, "  br label %join{i}\nelse{i}:");
        emit!(out, "  %y{i} = xor i64 %a{i}, {k}");
        emit!(out, "  br label %join{i}\njoin{i}:");
        emit!(out, "  %a{} = phi i64 [%x{i}, %then{i}], [%y{i}, %else{i}]", i + 1);
        sum = if sum & bit != 0 { mix(sum, k) } else { sum ^ k };
    }
    emit!(out, "  ret i64 %a{n}\n}}");
    sum
}

fn switch(out: &mut String, n: u64) -> u64 {
    let key = |i| if i < n / 2 { i } else { i * 1000 + noise(i) % 999 };
    emit!(out, "define i64 @pick(i64 %key, i64 %x) noinline {{\nentry:");
    emit!(out, "  switch i64 %key, label %join [");
    for i in 0..n {
        emit!(out, "    i64 {}, label %case{i}", key(i));
    }
    emit!(out, "  ]");
    for i in 0..n {
        emit!(out, "case{i}:\n  %r{i} = xor i64 %x, {}\n  br label %join", noise(i));
    }
    let arms = list(0..n, |i| format!("[%r{i}, %case{i}]"));
    emit!(out, "join:\n  %r = phi i64 [7, %entry], {arms}\n  ret i64 %r\n}}");
    emit!(out, "@keys = global [{} x i64] [{}, i64 -1]", n + 1, list(0..n, |i| format!("i64 {}", key(i))));
    let body = [
        "%p = getelementptr i64, ptr @keys, i64 %i",
        "%key = load i64, ptr %p",
        "%v = call i64 @pick(i64 %key, i64 %i)",
    ];
    emit_fold_loop(out, n + 1, "", &body);
    (0..n).map(|i| i ^ noise(i)).chain([7]).fold(SEED, mix)
}

fn live(out: &mut String, n: u64) -> u64 {
    emit!(out, "define i64 @step(i64 %x, i64 %k) noinline {{\n  %r = xor i64 %x, %k\n  ret i64 %r\n}}");
    open_run(out);
    for i in 0..n {
        emit!(out, "  %v{i} = call i64 @step(i64 %seed, i64 {})", noise(i));
    }
    for step in 0..n {
        emit_step(out, step, n - 1 - step);
    }
    emit!(out, "  ret i64 %a{n}\n}}");
    (0..n).rev().map(|i| SEED ^ noise(i)).fold(SEED, mix)
}

fn interpreter(out: &mut String, n: u64) -> u64 {
    let label = |i| if i < n { format!("%op{i}") } else { "%halt".to_owned() };
    let mut program: Vec<u64> = (0..n).collect();
    program.sort_by_key(|&op| noise(op));
    let table = list(0..=n, |i| format!("ptr blockaddress(@run, {})", label(i)));
    emit!(out, "@table = constant [{} x ptr] [{table}]", n + 1);
    emit!(out, "@code = global [{} x i32] [{}, i32 {n}]", n + 1, list(&program, |op| format!("i32 {op}")));
    open_run(out);
    emit!(out, "  br label %dispatch\ndispatch:");
    for (name, ty, first) in [("x", "i64", "%a0"), ("y", "i64", "1"), ("pc", "ptr", "@code")] {
        emit!(out, "  %{name} = phi {ty} [{first}, %entry], {}", list(0..n, |i| format!("[%{name}.{i}, %op{i}]")));
    }
    emit!(out, "  %op = load i32, ptr %pc");
    emit!(out, "  %slot = getelementptr ptr, ptr @table, i32 %op");
    emit!(out, "  %target = load ptr, ptr %slot");
    emit!(out, "  indirectbr ptr %target, [{}]", list(0..=n, |i| format!("label {}", label(i))));
    for i in 0..n {
        emit!(out, "op{i}:");
        emit_mix(out, &format!("%x.{i}"), "%x", "%y");
        emit!(out, "  %y.{i} = xor i64 %x, {}", noise(i));
        emit!(out, "  %pc.{i} = getelementptr i32, ptr %pc, i64 1");
        emit!(out, "  br label %dispatch");
    }
    emit!(out, "halt:\n  %r = add i64 %x, %y\n  ret i64 %r\n}}");
    let (x, y) = program.iter().fold((SEED, 1), |(x, y), &op| (mix(x, y), x ^ noise(op)));
    x.wrapping_add(y)
}

fn allocas(out: &mut String, n: u64) -> u64 {
    const WINDOW: u64 = 8;
    emit!(out, "declare void @llvm.lifetime.start.p0(ptr)");
    emit!(out, "declare void @llvm.lifetime.end.p0(ptr)");
    emit!(out, "define void @put(ptr %p, i64 %v) noinline {{\n  store i64 %v, ptr %p\n  ret void\n}}");
    open_run(out);
    for i in 0..n {
        emit!(out, "  %s{i} = alloca [{} x i64], align {}", 1 + i % 4, 8 << (i % 2));
    }
    for i in 0..n + WINDOW {
        if i < n {
            emit!(out, "  call void @llvm.lifetime.start.p0(ptr %s{i})");
            emit!(out, "  call void @put(ptr %s{i}, i64 {})", noise(i));
        }
        if let Some(old) = i.checked_sub(WINDOW) {
            emit!(out, "  %v{old} = load i64, ptr %s{old}");
            emit!(out, "  call void @llvm.lifetime.end.p0(ptr %s{old})");
            emit_step(out, old, old);
        }
    }
    emit!(out, "  ret i64 %a{n}\n}}");
    (0..n).map(noise).fold(SEED, mix)
}

fn nest(out: &mut String, n: u64) -> u64 {
    // A name from the loop around loop `i`, or `outside` for the outermost.
    let outer =
        |i: u64, name: &str, outside: &str| if i > 0 { format!("%{name}{}", i - 1) } else { outside.to_owned() };
    emit!(out, "@once = global i64 1");
    open_run(out);
    emit!(out, "  %trips = load volatile i64, ptr @once\n  br label %head0");
    for i in 0..n {
        let (before, start) = (outer(i, "head", "%entry"), outer(i, "x", "%a0"));
        emit!(out, "head{i}:");
        emit!(out, "  %i{i} = phi i64 [0, {before}], [%next{i}, %latch{i}]");
        emit!(out, "  %in{i} = phi i64 [{start}, {before}], [%y{i}, %latch{i}]");
        emit_mix(out, &format!("%x{i}"), &format!("%in{i}"), &format!("%i{i}"));
        emit!(out, "  br label %head{}", i + 1);
    }
    emit!(out, "head{n}:\n  %y{n} = add i64 %x{0}, 1\n  br label %latch{0}", n - 1);
    for i in (0..n).rev() {
        emit!(out, "latch{i}:\n  %y{i} = xor i64 %y{}, {}", i + 1, noise(i));
        emit!(out, "  %next{i} = add i64 %i{i}, 1");
        emit!(out, "  %more{i} = icmp ult i64 %next{i}, {}", if i > 0 { "%trips" } else { "2" });
        emit!(out, "  br i1 %more{i}, label %head{i}, label {}", outer(i, "latch", "%done"));
    }
    emit!(out, "done:\n  ret i64 %y0\n}}");
    (0..2).fold(SEED, |sum, trip| {
        let innermost = (1..n).fold(mix(sum, trip), |sum, _| mix(sum, 0)).wrapping_add(1);
        (0..n).fold(innermost, |sum, i| sum ^ noise(i))
    })
}

fn functions(out: &mut String, n: u64) -> u64 {
    for i in 0..n {
        emit!(out, "define i64 @f{i}(i64 %x) {{\n  %r = xor i64 %x, {}\n  ret i64 %r\n}}", noise(i));
    }
    emit!(out, "@table = global [{n} x ptr] [{}]", list(0..n, |i| format!("ptr @f{i}")));
    let body = ["%p = getelementptr ptr, ptr @table, i64 %i", "%f = load ptr, ptr %p", "%v = call i64 %f(i64 %i)"];
    emit_fold_loop(out, n, "", &body);
    (0..n).map(|i| i ^ noise(i)).fold(SEED, mix)
}

fn initializer(out: &mut String, n: u64) -> u64 {
    emit!(out, "%row = type {{ i32, ptr }}");
    emit!(out, "@pool = global [100 x i8] [{}]", list(0..100, |i| format!("i8 {i}")));
    emit!(out, "@rows = global [{n} x %row] [");
    for i in 0..n {
        let comma = if i + 1 < n { "," } else { "" };
        emit!(out, "  %row {{ i32 {}, ptr getelementptr (i8, ptr @pool, i64 {}) }}{comma}", noise(i), i % 100);
    }
    emit!(out, "]");
    let body = [
        "%kp = getelementptr %row, ptr @rows, i64 %i, i32 0",
        "%pp = getelementptr %row, ptr @rows, i64 %i, i32 1",
        "%k = load i32, ptr %kp",
        "%p = load ptr, ptr %pp",
        "%byte = load i8, ptr %p",
        "%k64 = zext i32 %k to i64",
        "%byte64 = zext i8 %byte to i64",
        "%v = add i64 %k64, %byte64",
    ];
    emit_fold_loop(out, n, "", &body);
    (0..n).map(|i| noise(i) + i % 100).fold(SEED, mix)
}
