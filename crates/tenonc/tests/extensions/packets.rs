//! Packets, predicates and hardware loops: on Hexagon, where LLVM's tools and QEMU judge, and on a user's machine.

use crate::support::{Folder, functions};

const HEXAGON: &str = "-mtriple=hexagon-unknown-linux-musl";
const CLANG: &str = "clang-22 --target=hexagon-unknown-linux-musl -mcpu=hexagonv67 -fno-pic -G0 -O2 -nostdlibinc";
const LLVM_MC: &str = "llvm-mc-22 -triple=hexagon -mcpu=hexagonv67 -filetype=obj -mno-pairing -mno-compound";

fn packets<'a>(assembly: &'a str, name: &str) -> Vec<Vec<&'a str>> {
    let body = functions(assembly).find(|function| function.0 == name).unwrap().1;
    let inside = body.split('{').skip(1).map(|rest| rest.split_once('}').unwrap().0);
    inside.map(|packet| packet.trim().lines().map(str::trim).collect()).collect()
}

/// The instructions that contain `text`, for each packet that has any.
fn grouped<'a>(assembly: &'a str, name: &str, text: &str) -> Vec<Vec<&'a str>> {
    let mut all = packets(assembly, name);
    all.iter_mut().for_each(|packet| packet.retain(|line| line.contains(text)));
    all.retain(|packet| !packet.is_empty());
    all
}

/// Builds the freestanding runtime, and gives the command that links objects with it.
fn runtime(folder: &Folder) -> &'static str {
    folder.run(&format!(
        "mkdir runtime; cd runtime; ln -s $CASES/../runtime/include ..
         {CLANG} -O0 -ffreestanding -isystem ../include -c $CASES/../runtime/*.c"
    ));
    "ld.lld-22 -static runtime/*.o"
}

#[test]
fn the_loads_of_a_rule_share_a_packet_unless_their_references_forbid_it() {
    let folder = Folder::new();
    let assembly = folder.run("tenonc -verify-machineinstrs $CASES/hexagon_combine.ll -o -");
    let sizes = |name| grouped(&assembly, name, "= memw").iter().map(Vec::len).collect::<Vec<_>>();
    for name in ["combine", "combine_sext", "combine_one_volatile"] {
        assert_eq!(sizes(name), [2], "{assembly}");
    }
    let volatile = grouped(&assembly, "combine_volatile", "memw").concat();
    assert!(sizes("combine_volatile") == [1, 1] && volatile[0].ends_with("#8)"), "{assembly}");
    let around = grouped(&assembly, "combine_store_between", "memw").concat();
    assert!(around.len() == 3 && around[1].ends_with("= #7"), "{assembly}");
    assert_eq!(grouped(&assembly, "combine_adjacent", "mem"), [["r1:0 = memd(r0+#0)"]]);

    for (name, volatile) in [("combine", 0), ("combine_sext", 0), ("combine_one_volatile", 1), ("combine_volatile", 2)]
    {
        let report = folder.run(&format!("tenonc explain $CASES/hexagon_combine.ll --function {name} --json"));
        let function = &serde_json::from_str::<serde_json::Value>(&report).unwrap()["functions"][0];
        let [high, low, combine, _] = &function["code"].as_array().unwrap()[..] else { panic!("{report}") };
        let marks =
            [high, low, combine].map(|it| it["accesses"].as_array().unwrap().iter().map(|it| it["volatile"] == true));
        assert_eq!(marks.map(Vec::from_iter), [vec![volatile > 0], vec![volatile > 1], vec![]], "{report}");
        let is_by_rule = [high, low, combine].iter().all(|it| it["rule"]["name"] == "combine_loads");
        assert_eq!([is_by_rule, high["packet"] == low["packet"]], [volatile < 2; 2], "{report}");
        assert!(report.contains("`combine` is not in the packet before it: it reads r"), "{report}");
    }
}

#[test]
fn llvm_accepts_our_packets_and_reads_our_objects_as_the_same() {
    let folder = Folder::new();
    let link = runtime(&folder);
    let expected = folder.run("clang-22 -funsigned-char $TESTS/kernels.c; ./a.out");
    folder.run(&format!("{CLANG} -fno-unroll-loops -emit-llvm -c $TESTS/kernels.c"));
    let assembly = folder.run(&format!("tenonc {HEXAGON} -relocation-model=static kernels.bc -o text.s; cat text.s"));
    for (name, text) in [
        ("dot", ":endloop0"),
        ("fill", "++#"),
        ("dot", "+= mpy"),
        ("blur", ":endloop1"),
        ("clip", "if (p"),
        ("length", ".new,#0)) jump"),
        ("scale", ".new\n"),
        ("tally", ") += "),
    ] {
        let body = functions(&assembly).find(|function| function.0 == name).unwrap().1;
        assert!(body.contains(text), "no `{text}` in {name}:{body}");
    }
    let listings = [
        format!("tenonc {HEXAGON} -relocation-model=static -verify-machineinstrs kernels.bc"),
        format!("tenonc as {HEXAGON} text.s"),
        format!("{LLVM_MC} text.s"),
    ];
    let listings = listings.map(|build| {
        assert_eq!(folder.run(&format!("{build} -o k.o; {link} k.o; qemu-hexagon a.out")), expected, "{build}");
        assert_eq!(folder.run("tenonc sim a.out -o report"), expected, "{build}");
        let listing = folder.run("llvm-objdump-22 -d --no-show-raw-insn --no-leading-addr k.o");
        // An assembler is free to order a packet, and to pad.
        let packets = listing.split('{').skip(1).map(|packet| {
            let lines = packet.split('}').next().unwrap().lines().map(|line| line.trim().split("0x").next().unwrap());
            let mut lines: Vec<_> = lines.filter(|line| *line != "nop").map(str::to_owned).collect();
            lines.sort();
            lines
        });
        packets.filter(|packet| !packet.is_empty()).collect::<Vec<_>>()
    });
    assert!(listings[0] == listings[1] && listings[0] == listings[2]);

    let theirs =
        format!("llc-22 -mcpu=hexagonv67 -relocation-model=static -filetype=obj kernels.bc -o k.o; {link} k.o");
    assert_eq!(folder.run(&format!("{theirs}; tenonc sim a.out -o report")), expected);
    assert!(!folder.run("tenonc dis k.o").contains(".4byte"));
}

#[test]
fn the_assembler_rejects_what_llvm_mc_rejects() {
    let folder = Folder::new();
    for (packet, why) in [
        ("r0 = #1; r0 = #2", "writes r0 twice"),
        ("r1:0 = combine(r2,r3); r1 = #2", "twice"),
        ("memw(r0+#0) = r1.new", "gives r1 a value"),
        ("r0 = memw(r1+#0); r2 = memw(r1+#4); r3 = memw(r1+#8)", "unit `load`"),
        ("r0 = mpyi(r8,r9); r1 = mpyi(r8,r9); r2 = mpyi(r8,r9)", "not enough slots"),
        ("r8 = ##70000; r9 = ##70000; r10 = r11", "more than 4 words"),
        ("call f; jumpr r1", "unit `branch`"),
    ] {
        folder.write("bad.s", &format!("{{ {packet} }}\n"));
        folder.refuse(&format!("{LLVM_MC} bad.s -o bad.o"));
        let message = folder.refuse(&format!("tenonc as {HEXAGON} bad.s -o bad.o"));
        assert!(message.contains(why) && message.contains("bad.s:1"), "{packet}: {message}");
    }
}

#[test]
fn a_users_instruction_is_packed_by_its_slots() {
    let folder = Folder::new();
    let link = runtime(&folder);
    let extension = format!("{HEXAGON} -relocation-model=static --ext $TESTS/hexagon.isa");
    folder.run(&format!(
        "tenonc header {extension} -o intrinsics.h; {CLANG} -I. -emit-llvm -c $TESTS/hexagon.c -o program.bc"
    ));
    let assembly = folder.run(&format!("tenonc {extension} -verify-machineinstrs program.bc -o text.s; cat text.s"));
    let sizes = |name, text| grouped(&assembly, name, text).iter().map(Vec::len).collect::<Vec<_>>();
    assert_eq!([sizes("three_means", "mean("), sizes("two_sums", "gather(")], [vec![2, 1], vec![1, 1]], "{assembly}");
    assert_eq!(sizes("interleaved", "= memw"), [2], "{assembly}");
    let explained = folder.run(&format!("tenonc explain {extension} program.bc --function two_sums"));
    assert!(
        explained.contains("`gather` is not in the packet before it: that packet has none of its slots"),
        "{explained}"
    );

    let listing = folder.run(&format!(
        "tenonc as {extension} text.s -o text.o; {link} text.o; tenonc sim --ext $TESTS/hexagon.isa a.out -o report
         tenonc {extension} --expand program.bc -o plain.o; {link} plain.o; qemu-hexagon a.out
         tenonc dis --ext $TESTS/hexagon.isa text.o"
    ));
    assert!(listing.contains("= mean(r"), "{listing}");
}

#[test]
fn a_machine_with_no_rust_gets_all_three() {
    let (folder, target) = (Folder::new(), "--ext $EXAMPLES/dsp.isa -mtriple=dsp");
    let expected = folder.run("clang-22 -funsigned-char $TESTS/kernels.c; ./a.out");
    folder.run("clang-22 --target=riscv32 -O2 -fno-unroll-loops -emit-llvm -c $TESTS/kernels.c");
    for build in ["-O0 -o k.o", "-o k.o", &format!("-o text.s; tenonc as {target} text.s -o k.o")] {
        let script =
            format!("tenonc {target} -verify-machineinstrs kernels.bc {build}; tenonc sim {target} k.o -o report");
        assert_eq!(folder.run(&script), expected, "{build}");
    }
    let assembly = folder.run("cat text.s");
    assert!(packets(&assembly, "blur").iter().any(|packet| packet.len() == 3), "{assembly}");
    assert!(!grouped(&assembly, "dot", "repeat ").is_empty() && assembly.contains("} :again"), "{assembly}");
    assert!(grouped(&assembly, "clip", " st.w ").concat().iter().all(|store| store.starts_with("if ")), "{assembly}");
}
