//! Text and bitcode of the same module read the same, whichever release wrote them.

use crate::support::{assert_same, dump, run, sample};

fn compare(version: u32, name: &str, flags: &[&str]) {
    let [text, bitcode] = ["-S", "-c"].map(|form| {
        let common = ["--target=x86_64-linux-gnu", "-emit-llvm", "-w", "-fno-discard-value-names", form];
        run(&format!("clang-{version}"), name, &[&common, flags].concat())
    });
    assert_same(&text, &bitcode, &format!("clang-{version} {name} {flags:?}"));
}

#[test]
fn every_clang() {
    for version in [15, 16, 19, 22] {
        for flags in [&["-O0"][..], &["-O2"], &["-O2", "-g", "-ffast-math", "-fPIC"]] {
            compare(version, "features.c", flags);
            compare(version, "exceptions.cpp", flags);
        }
        compare(version, "rare.ll", &["-Xclang", "-disable-llvm-passes"]);
    }
}

#[test]
fn typed_pointers() {
    for name in ["features.c", "exceptions.cpp"] {
        compare(15, name, &["-O2", "-Xclang", "-no-opaque-pointers"]);
    }
}

#[test]
fn text_as_written() {
    assert_same(&std::fs::read(sample("rare.ll")).unwrap(), &run("llvm-as-22", "rare.ll", &[]), "rare.ll");
}

#[test]
fn byte_order_mark_and_crlf() {
    let text = std::fs::read_to_string(sample("rare.ll")).unwrap();
    assert_eq!(dump(text.as_bytes()), dump(format!("\u{feff}; é\r\n{}", text.replace('\n', "\r\n")).as_bytes()));
}

#[test]
fn wrapper_header() {
    let bitcode = run("llvm-as-22", "rare.ll", &[]);
    let header = [0x0B17_C0DE, 0, 20, bitcode.len() as u32, 0].map(u32::to_le_bytes).concat();
    assert_eq!(dump(&[&header[..], &bitcode, &[0; 12]].concat()), dump(&bitcode));
}
