//! What `check` says about mistakes in a description, and that they stop a compilation too.

use tenonc::{Extension, Options};

fn options(text: &str) -> Options {
    let mut options = Options::default();
    options.triple = Some("x86_64-linux-gnu".to_owned());
    options.extensions.push(Extension::new("mine.isa", text));
    options
}

fn instruction(operands: &str, does: &str, syntax: &str, bits: &str) -> String {
    format!(
        "extends x86_64\ninst mine({operands}) {{\n  does {does}\n  syntax \"mine {syntax}\"\n  encoding {bits}\n}}\n"
    )
}

fn binary(does: &str) -> String {
    instruction("d: i32, a: i32", does, "{d}, {a}", "0x0f 0x04 register(d) register(a)")
}

fn with_immediate(kind: &str, bits: &str) -> String {
    instruction(&format!("d: i32, n: {kind}"), "d = d * d + n", "{d}, {n}", &format!("0x0f 0x04 register(d) {bits}"))
}

#[test]
fn an_error_shows_its_line_and_what_to_do() {
    let rule = |rule: &str| format!("extends x86_64\nrule mine{rule}\n");
    for (text, line, words) in [
        (binary("d = a + zext<i64>(a)"), 3, &["expected a value of type i32, found i64", "trunc<i32>"][..]),
        (binary("d = a >> 1"), 3, &["whether its integers are signed", "ashr"]),
        (binary("d = aa + 1"), 3, &["nothing here is named `aa`", "did you mean `a`"]),
        (binary("d = ctpopp(a)"), 3, &["did you mean `ctpop`"]),
        (binary("d = a + 0x100000000"), 3, &["does not fit i32"]),
        (binary("d = a, d = 1"), 3, &["at once"]),
        (binary("d = 1"), 2, &["neither reads nor writes `a`"]),
        (binary("d = load(a)"), 3, &["needs a type"]),
        (instruction("d: i32, a: i32", "d = a", "{d}", "0x0f 0x04"), 4, &["`a` is missing from the syntax", "{a}"]),
        (instruction("d: i32, a: i32", "d = a", "{d}, {a}", "0x0f 0x04 register(d)"), 5, &["`a` is missing"]),
        (instruction("d: i32", "d = ~d", "{d}", "0x0f 0x04 0b00000 d[2:0]"), 5, &["bit 3 of `d`"]),
        (instruction("d: i32", "d = ~d", "{d}", "0x0f 0x04 d"), 5, &["whole bytes"]),
        (instruction("d: gpr<f32>", "d = -d", "{d}", "0x0f"), 2, &["holds no f32"]),
        (instruction("m: mem", "store<i8>(m, 0)", "{m}", "0x0f 0x04 m.mod 0b000 m.rm"), 5, &["`m.x` is missing"]),
        (with_immediate("simm<12>", "n[7:0]"), 2, &["its bits hold only from -128 to 127"]),
        (rule("(m: mem): load<i32>(m) + 1 => mov.ri<i32>(1)"), 2, &["drops the pattern's access"]),
        (rule("(m: mem): load<i32>(m) => add.rm<i32>(mov.rm<i32>(m), m)"), 2, &["repeats the pattern's access"]),
        (rule("(m: mem): load<i32>(m) => mov.rm<i64>(m)"), 2, &["an access that the pattern does not have"]),
        (rule("(x: i32): x * 7 => imul.rr.i<i32>(x, 1 << 40)"), 2, &["which 1099511627776 is not"]),
        (rule("(x: i32): x * 7 => imul.rrr<i32>(x, x)"), 2, &["did you mean"]),
        ("extends sparc\n".to_owned(), 1, &["-mtriple"]),
        ("version 99\n".to_owned(), 1, &["version 99"]),
        ("def f(x) = f(x)\nlet y = f(1)\n".to_owned(), 1, &["nested more than"]),
        (format!("let x = {}1", "(".repeat(100_000)), 1, &["nested more than"]),
    ] {
        let message = tenonc::check(&options(&text), &mut Vec::new()).unwrap_err().to_string();
        let is_complete =
            words.iter().all(|words| message.contains(words)) && message.contains(&format!("mine.isa:{line}:"));
        assert!(is_complete, "{message}");
        let compiled = tenonc::compile("empty.ll", Vec::new(), &options(&text), &mut Vec::new());
        assert_eq!(compiled.err().map(|error| error.to_string()), Some(message));
    }
}

#[test]
fn what_can_never_match_is_a_warning() {
    for (text, reason) in [
        (binary("d = opaque<i32>(a)"), "does not say all"),
        (binary("d = if a == 3 then undefined else a"), "no piece of IR"),
        ("rule mine(x: i64, y: i64): trunc<i64>(udiv(zext<i128>(x), zext<i128>(y))) => x".to_owned(), "its i128"),
    ] {
        let mut log = Vec::new();
        tenonc::check(&options(&text), &mut log).unwrap();
        let log = String::from_utf8(log).unwrap();
        assert!(log.starts_with("warning: `mine` can never match") && log.contains(reason), "{log}");
    }
}

#[test]
fn a_family_is_warned_of_once() {
    let family = "inst mine<n in 0, 1, 2> { effects ordered; manual; syntax \"mine{n}\"; encoding 0x0f 0x3f n[7:0] }";
    let mut log = Vec::new();
    tenonc::check(&options(&format!("extends x86_64\n{family}\n")), &mut log).unwrap();
    assert_eq!(String::from_utf8(log).unwrap().matches("warning:").count(), 1);
}

#[test]
fn a_file_means_the_same_however_it_is_saved() {
    let clean = binary("d = d * d + a // façade");
    let compile = |text: &str| {
        let source = "define i32 @f(i32 %x, i32 %y) {\n %m = mul i32 %x, %x\n %s = add i32 %y, %m\n ret i32 %s\n}";
        tenonc::compile("f.ll", source.into(), &options(text), &mut Vec::new()).unwrap().into_bytes()
    };
    assert!(String::from_utf8(compile(&clean)).unwrap().contains("mine "));
    let saved = format!("\u{feff}{}", clean.trim_end().replace('\n', "\r\n").replace("  ", "\t"));
    assert_eq!(compile(&saved), compile(&clean));
    assert_eq!(compile(&clean.replace('\n', "\r")), compile(&clean));
}

#[test]
fn no_damage_to_a_description_makes_it_panic() {
    let text = include_str!("extensions/idioms.isa");
    let words: Vec<&str> = text.split_inclusive(|character: char| !character.is_alphanumeric()).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..std::env::var("TENON_MUTANTS").map_or(150, |count| count.parse().unwrap()) {
        let mut mutant = words.clone();
        let position = random.usize(..words.len());
        let is_alike = |word: &&&str| word.chars().last() == words[position].chars().last();
        mutant[position] = random.choice(words.iter().filter(is_alike).collect::<Vec<_>>()).unwrap();
        if let Err(error) = tenonc::check(&options(&mutant.concat()), &mut Vec::new()) {
            assert!(!error.to_string().contains("internal error"), "{error}\n{}", mutant.concat());
        }
    }
}

fn prove(text: &str) -> Result<String, String> {
    let mut log = Vec::new();
    tenonc::prove(&options(text), &mut log).map_err(|error| error.to_string())?;
    Ok(String::from_utf8(log).unwrap())
}

#[test]
fn a_wrong_rule_gets_a_counterexample() {
    for (rule, words) in [
        ("(x: i32): if x == 77 then 0 else x => x", "for x = 0x4d, the result should be 0x0, but is 0x4d"),
        ("(x: i8): lshr(x, 1) => shr.r.i<i32>(x, 1)", "the bits above x = "),
        ("(x: i32, n: 1..32): x << n - 1 => shl.r.i<i32>(add.rr<i32>(x, x), n - 2)", "n = 1"),
        ("(x: i32, y: i32): slt(x, y) => { cmp.rr<i32>(x, y); flags.s }", "the result should be"),
        ("(x: i32): trunc<i1>(x) => x", "neither 0 nor 1"),
        ("(c: condition, x: i32): (if c then -x else x) => cmov.rr<i32>(c, x, neg.r<i32>(x))", "flags have changed"),
        ("(x: i32): x * 1000 => div.r<i32>(x, 0, x)[0]", "`div.r<i32>` traps"),
        ("(x: i32, y: i32): sdiv(x, y) => idiv.r<i32>(x, 0, y)[0]", "for x = "),
        ("(x: f64, y: f64): x - y => sub.f.rr<f64>(y, x)", "the result should be"),
        (
            "(d: mem, s: mem): store(d, load<i64>(s)) =>
               { mov.mr<i32>(d, mov.rm<i32>(s)); mov.mr<i32>(d + 4, mov.rm<i32>(s + 4)) }",
            "what is stored should be",
        ),
    ] {
        let message = prove(&format!("extends x86_64\nrule mine{rule}\n")).unwrap_err();
        assert!(message.contains("mine.isa:2:") && message.contains(words), "{rule}\n{message}");
    }
    let boastful = binary("d = d * a, flags.compare(d, a), flags.s means slt(d, a)");
    assert!(prove(&boastful).unwrap_err().contains("the condition `s`"));
}

#[test]
fn what_is_not_proved_is_not_called_proved() {
    let log = prove(
        "rule ten(x: i32): x * 10 => shl.r.i<i32>(lea.times<i32, 5>(x), 1)
         rule twice(x: f64): x + x + x => add.f.rr<f64>(x, add.f.rr<f64>(x, x))
         rule wide(x: i64): udiv(x, 3) => shr.r.i<i64>(mul.wide.r<i64>(x, -0x5555555555555555)[1], 1)
         rule secret(x: i64): x + 12345 => add.rr<i64>(x, thread_pointer())",
    );
    let log = log.unwrap();
    assert!(log.contains("tested: `wide` (mine.isa:3)") && log.contains("not checked: `secret`"), "{log}");
    assert!(
        log.contains("integer rules: 1 proved, 1 tested, 1 not checked\nfloat and vector rules: 1 proved"),
        "{log}"
    );
}

#[test]
fn the_spellings_derived_from_idioms_are_proved() {
    let log = prove(include_str!("extensions/idioms.isa")).unwrap();
    assert!(log.contains(" proved") && !log.contains("not checked"), "{log}");
}
