//! `tenonc explain` as text and as JSON.

use std::process::Command;

use serde_json::{Value, json};

use crate::{ROOT, TENONC, succeed};

const FUSING: &str = "--ext examples/cache_add.isa tests/cases/cache_add.ll";

fn tenonc(arguments: &str) -> Command {
    let mut command = Command::new(TENONC);
    command.args(arguments.split(' ')).current_dir(ROOT);
    command
}

fn explain(arguments: &str) -> String {
    succeed(&mut tenonc(&format!("explain {arguments}")))
}

fn report(arguments: &str) -> Value {
    serde_json::from_str(&explain(&format!("--json {arguments}"))).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[test]
fn the_manual_shows_real_output() {
    let sessions: Vec<_> = include_str!("../../../../docs/explain.md").split("```console\n$ tenonc explain ").collect();
    assert!(sessions.len() > 3);
    for session in &sessions[1..] {
        let (arguments, shown) = session.split_once("```").unwrap().0.split_once('\n').unwrap();
        let printed = explain(arguments);
        let mut lines = printed.lines();
        for line in shown.lines().filter(|line| line.trim() != "...") {
            assert!(lines.any(|other| other == line), "{line}\nis not in\n{printed}");
        }
    }
}

#[test]
fn the_code_is_what_the_compiler_writes() {
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    for arguments in [FUSING, "-O0 -mtriple=x86_64 tests/cases/typed_spill.ll"] {
        let assembly = succeed(&mut tenonc(&format!("{arguments} -o -")));
        let written = assembly.lines().filter(|line| line.starts_with('\t') && !line.starts_with("\t."));
        let report = report(arguments);
        let code = list(&report["functions"]).iter().flat_map(|function| list(&function["code"]));
        let explained: Vec<_> = code.map(|instruction| words(instruction["text"].as_str().unwrap())).collect();
        assert_eq!(explained, written.map(words).collect::<Vec<_>>());
        let counted: u64 = list(&report["stats"]).iter().map(|entry| entry["count"].as_u64().unwrap()).sum();
        assert_eq!(counted, explained.len() as u64);
    }
}

#[test]
fn json_keeps_its_documented_form() {
    let report = report(&format!("{FUSING} --function @fuse_indexed"));
    assert_eq!((&report["version"], &report["target"]), (&json!(1), &json!("x86_64")));
    let [function] = list(&report["functions"]) else { panic!("{report}") };
    let instruction = &function["code"][0];
    assert_eq!(instruction["rule"], json!({"name": "cache_add", "file": "cache_add.isa", "line": 5}));
    assert_eq!((&instruction["ir"], &function["ir"][7]["code"]), (&json!(7), &json!([0])));
    assert!(list(&function["ir"])[..7].iter().all(|statement| statement["folded_into"] == json!([0])), "{function}");
    let address =
        json!({"text": "[rdx+r9*4+12]", "symbol": null, "base": "rdx", "index": "r9", "scale": 4, "offset": 12});
    let access = json!({
        "direction": "read", "bytes": 4, "address": address, "align": 4, "volatile": false, "invariant": false,
        "ordering": null, "address_space": 0, "object": null, "spill": false, "ir": 5,
    });
    assert!(list(&instruction["accesses"]).contains(&access), "{instruction}");
    let value = json!({"name": "%qa", "type": "ptr", "ir": 2, "registers": [], "slots": [], "flags": false, "addresses": [address]});
    assert!(list(&function["values"]).contains(&value), "{function}");
}

#[test]
fn a_spilled_value_shows_its_register_and_its_slot() {
    let report = report("-mtriple=x86_64 tests/cases/typed_spill.ll --function spill_v2f32");
    let function = &report["functions"][0];
    let value = list(&function["values"]).iter().find(|value| value["name"] == "%y").unwrap();
    let mut accesses = list(&function["code"]).iter().flat_map(|instruction| list(&instruction["accesses"]));
    let spill = accesses.find(|access| access["spill"] == true).unwrap();
    assert_eq!(value["slots"], json!([{"address": spill["address"], "bytes": 8}]));
    assert!(value["registers"][0].as_str().unwrap().starts_with("xmm"), "{value}");
}

#[test]
fn a_rewritten_loop_keeps_its_names() {
    let listing = explain(&format!("{FUSING} --function fuse_loop"));
    let parts = ["%i: i64 in rax", "%next: i64 in rax", "%i, 1\n          incq %rax", "%pa -> [rsi+rax*4]"];
    assert!(parts.iter().all(|part| listing.contains(part)), "{listing}");
}

#[test]
fn a_plain_access_is_not_credited_to_an_atomic_rule() {
    let listing = explain(&format!("{FUSING} --function fuse_stack"));
    assert!(listing.contains("; mov.rm<i32>") && listing.contains("; mov.mr<i32>"), "{listing}");
}

#[test]
fn a_remark_stands_under_its_instruction() {
    let mut options = crate::options();
    options.add_machine_pass("note", tenonc::mir::Point::AfterSelection, |function| {
        let load = function.instructions().find(|instruction| instruction.accesses().next().is_some()).unwrap();
        function.remark(load.position(), "left alone")
    });
    let source = "define i32 @f(ptr %p) {\n%x = load i32, ptr %p\nret i32 %x\n}";
    let module = tenonc::Module::read("f.ll", source.into(), &options).unwrap();
    let listing = module.explain(&Default::default(), &options, &mut std::io::stderr()).unwrap().listing();
    assert!(listing.contains("left alone\n     3  ret"), "{listing}");
}

#[test]
fn each_near_miss_has_its_own_reason() {
    let report = report(&format!("{FUSING} --why-not cache_add"));
    for (name, reason) in [
        ("keep_volatile", "is volatile"),
        ("keep_atomic", "is atomic"),
        ("keep_alias_store", "the store to %x at line 127 may alias"),
        ("keep_call_between", "cannot move past the call to @touch3"),
        ("keep_load_reused", "is also needed by"),
        ("keep_sum_reused", "is also needed by"),
        ("keep_narrow_store", "`trunc`"),
    ] {
        let function = list(&report["functions"]).iter().find(|function| function["name"] == name).unwrap();
        assert!(function["near_misses"].to_string().contains(reason), "{name}: {}", function["near_misses"]);
    }
    assert_eq!(report["functions"][0]["near_misses"], json!([]));
}

#[test]
fn a_missing_feature_is_a_reason() {
    let source = "declare i32 @llvm.ctpop.i32(i32)
        define i32 @f(i32 %x) { %n = call i32 @llvm.ctpop.i32(i32 %x) ret i32 %n }";
    let (mut options, mut question) = (crate::options(), tenonc::Question::default());
    question.why_not = Some("popcnt".to_owned());
    for (features, expected) in [("", "(-mattr=+popcnt)"), ("+popcnt", "1 use, 0 near misses")] {
        options.features = features.to_owned();
        let module = tenonc::Module::read("f.ll", source.into(), &options).unwrap();
        let misses = module.explain(&question, &options, &mut std::io::stderr()).unwrap().near_misses();
        assert!(misses.contains(expected), "{misses}");
    }
}

#[test]
fn an_unknown_name_is_an_error_with_suggestions() {
    for (question, meant) in [("--function fuse_ptr", "`fuse_ptrs`"), ("--why-not cacheadd", "`cache_add`")] {
        let output = tenonc(&format!("explain {FUSING} {question}")).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && output.stdout.is_empty() && message.contains(meant), "{message}");
    }
}
