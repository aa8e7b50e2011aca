//! AMDGPU's local memory, calls and launches. `cargo xtask kernels` runs larger kernels.

use std::fs;
use std::process::Command;

use crate::body;
use crate::support::{Folder, TENONC, functions};

const LOCAL: &str = include_str!("../../../../tests/cases/lds_amdgpu.ll");
const TRIPLE: &str = "target triple = \"amdgcn-amd-amdhsa\"\n";
const ASSEMBLE: &str = "-triple=amdgcn-amd-amdhsa -mcpu=gfx1100 -filetype=obj";

fn with_input(files: &[(&str, &str)], words: impl Iterator<Item = u32>) -> Folder {
    let folder = Folder::with(files);
    fs::write(folder.0.path().join("in"), words.flat_map(u32::to_le_bytes).collect::<Vec<_>>()).unwrap();
    folder
}

/// The words of the file `out`.
fn launch(folder: &Folder, objects: &str, arguments: &str) -> Vec<u32> {
    folder.run("ld.lld-22", &format!("-shared {objects} -o k.hsaco"));
    folder.run(TENONC, &format!("sim k.hsaco {arguments}"));
    let bytes = fs::read(folder.0.path().join("out")).unwrap();
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

fn refusal(folder: &Folder, arguments: &str) -> String {
    let output = Command::new(TENONC).args(arguments.split_whitespace()).current_dir(&folder.0).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(1), "{arguments}: {errors}");
    errors
}

#[test]
fn local_accesses_take_two_addresses_where_they_may() {
    let assembly = Folder::with(&[("local.ll", LOCAL)]).run(TENONC, "local.ll -verify-machineinstrs -o -");
    for (name, code) in functions(&assembly).filter(|function| function.1.contains("@function")) {
        let wanted = if name == "exchange" { 2 } else { usize::from(!name.starts_with("keep_")) };
        assert_eq!(code.matches("_2addr_").count(), wanted, "{name}{code}");
        assert_eq!(code.contains("stride64"), name.contains("st64") || name == "exchange", "{name}{code}");
    }
    assert!(body(&assembly, "read2_rebased").contains("offset0:0 offset1:2"), "{assembly}");
}

#[test]
fn kernels_can_be_explained() {
    assert!(exchange().run(TENONC, "explain local.ll").contains("ds_load_2addr_b32"));
}

#[test]
fn a_pair_of_local_accesses_has_both_places() {
    let (mut options, (sender, found)) = (tenonc::Options::default(), std::sync::mpsc::channel());
    options.add_machine_pass("places", tenonc::mir::Point::AfterFraming, move |function| {
        for instruction in function.instructions().filter(|instruction| instruction.accesses().count() == 2) {
            let places = instruction.accesses().map(|access| (access.address().unwrap().offset(), access.width()));
            sender.send((function.name(), places.collect::<Vec<_>>())).unwrap();
        }
        Ok(())
    });
    tenonc::compile("local.ll", LOCAL.into(), &options, &mut std::io::sink()).unwrap();
    let found: std::collections::HashMap<_, _> = found.try_iter().collect();
    assert_eq!(found["read2_max"], [(0, 4), (1020, 4)]);
    assert_eq!(found["write2_st64_b64"], [(512, 8), (2560, 8)]);
}

const EXCHANGE: &str = "--kernel exchange --grid 64 --group 64 --arg out:out:256 --arg in:in";

fn exchange() -> Folder {
    with_input(&[("local.ll", LOCAL)], (0..64).map(|number| (number as f32).to_bits()))
}

#[test]
fn waves_exchange_values_through_local_memory() {
    let folder = exchange();
    folder.run(TENONC, "local.ll -filetype=obj -o k.o");
    let expected: Vec<u32> = (0..64).map(|item| (3.0 * (63 - item) as f32).to_bits()).collect();
    assert_eq!(launch(&folder, "k.o", EXCHANGE), expected);
    let notes = folder.run("llvm-readelf-22", "--notes k.hsaco");
    assert!(notes.contains(".group_segment_fixed_size: 2048") && notes.contains("exchange.kd"), "{notes}");
}

#[test]
fn the_scan_kernel_sums_within_each_group() {
    let folder =
        with_input(&[("k.cl", include_str!("../../../../tests/cases/scan_kernel.cl"))], (0..128).map(|n| n % 20 + 1));
    folder.run("clang-22", "--target=amdgcn-amd-amdhsa -mcpu=gfx1100 -mcumode -nogpulib -O2 -emit-llvm -c k.cl");
    let steps = |start: u32| {
        std::iter::successors(Some(start), |&n| (n != 1).then(|| if n % 2 == 1 { 3 * n + 1 } else { n / 2 })).count()
            - 1
    };
    let sum = |item: u32| (item / 64 * 64..=item ^ 63).map(|other| steps(other % 20 + 1) as u32).sum();
    for compiler in [TENONC, "llc-22"] {
        folder.run(compiler, "-mcpu=gfx1100 k.bc -filetype=obj -o k.o");
        let found = launch(&folder, "k.o", "--kernel collatz_scan --grid 128 --group 64 --arg out:out:512 --arg in:in");
        assert_eq!(found, (0..128).map(sum).collect::<Vec<u32>>(), "{compiler}");
    }
}

#[test]
fn the_simulator_reports_what_hardware_would_get_wrong() {
    let folder = exchange();
    let assembly = folder.run(TENONC, "local.ll -o -");
    for (old, new, message) in [
        ("s_waitcnt vmcnt(0)\n", "\n", "is read before its wait count"),
        ("s_waitcnt lgkmcnt(0)", "s_waitcnt lgkmcnt(1)", "`s_waitcnt lgkmcnt`"),
        ("s_barrier", "v_rcp_f32 v7, 1.0\nv_add_f32 v7, v7, v7", "too soon after a transcendental"),
        ("s_barrier", "v_mov_b32 v8, 0", "beyond the 8 vector registers"),
        ("offset1:4", "offset1:8", "outside the 2048 bytes of local memory"),
    ] {
        fs::write(folder.0.path().join("k.s"), assembly.replace(old, new)).unwrap();
        folder.run("llvm-mc-22", &format!("{ASSEMBLE} k.s -o k.o"));
        folder.run("ld.lld-22", "-shared k.o -o k.hsaco");
        let errors = refusal(&folder, &format!("sim k.hsaco {EXCHANGE}"));
        assert!(errors.contains(message) && !folder.0.path().join("out").exists(), "{old}: {errors}");
    }
}

#[test]
fn a_launch_must_suit_its_kernel() {
    let folder = exchange();
    folder.run(TENONC, "local.ll -filetype=obj -o k.o");
    folder.run("ld.lld-22", "-shared k.o -o k.hsaco");
    for (old, new, message) in [
        ("exchange", "other", "the kernels are: exchange"),
        ("--arg in:in", "", "takes 2 arguments, not 1"),
        ("in:in", "u64:7", "argument 2 of `exchange` must be a buffer"),
        ("--group 64", "--group 64,32", "at most 1024 items"),
        ("--group 64", "--group 64 --max-steps 5", "has not ended after 5"),
        (EXCHANGE, "", "`--kernel`"),
    ] {
        let errors = refusal(&folder, &format!("sim k.hsaco {}", EXCHANGE.replace(old, new)));
        assert!(errors.contains(message), "{new}: {errors}");
    }
    assert!(refusal(&folder, &format!("sim k.o {EXCHANGE}")).contains("ld.lld -shared"));
}

#[test]
fn calls_go_both_ways_between_our_code_and_llcs() {
    let folder =
        with_input(&[("caller.ll", include_str!("caller.ll")), ("callee.ll", include_str!("callee.ll"))], 0..0);
    for (compiler, name) in [(TENONC, "ours"), ("llc-22", "theirs")] {
        for side in ["caller", "callee"] {
            folder.run(compiler, &format!("-mcpu=gfx1100 {side}.ll -filetype=obj -o {side}.{name}"));
        }
    }
    let arguments = "--kernel run --grid 10,2 --group 4,2 --arg u8:200 --arg out:out:80 --arg f64:2.5 --arg local:8";
    let expected = launch(&folder, "caller.theirs callee.theirs", arguments);
    assert!(expected.windows(2).all(|pair| pair[0] != pair[1]), "{expected:?}");
    for objects in ["caller.ours callee.theirs", "caller.theirs callee.ours", "caller.ours callee.ours"] {
        assert_eq!(launch(&folder, objects, arguments), expected, "{objects}");
    }
}

#[test]
fn inline_expansions_give_what_llcs_code_gives() {
    let folder =
        with_input(&[("k.ll", include_str!("expansions.ll"))], (1..=64u32).map(|n| n.wrapping_mul(0x9e37_8000)));
    let [ours, theirs] = [TENONC, "llc-22"].map(|compiler| {
        folder.run(compiler, "-mcpu=gfx1100 k.ll -filetype=obj -o k.o");
        launch(&folder, "k.o", "--kernel run --grid 32 --group 32 --arg out:out:1024 --arg in:in")
    });
    assert!(ours == theirs && ours[..8].iter().all(|&word| word != 0), "{ours:x?}\n{theirs:x?}");
}

#[test]
fn tiles_take_wide_loads_and_issue_in_pairs() {
    let source = include_str!("../../../../tests/kernels/more/tiles.cl").replace("../", "");
    let folder = Folder::with(&[("k.cl", &source), ("kernel.h", include_str!("../../../../tests/kernels/kernel.h"))]);
    folder.run("clang-22", "--target=amdgcn-amd-amdhsa -mcpu=gfx1100 -nogpulib -O2 -emit-llvm -c k.cl");
    let assembly = folder.run(TENONC, "k.bc -o -");
    let count = |name: &str| body(&assembly, "run").matches(name).count();
    assert!(count("global_load_b128") > 0 && count("v_dual_fmac_f32") > count("v_fmac_f32"), "{assembly}");
}

#[test]
fn an_extension_adds_a_vector_instruction() {
    let extension = "extends amdgpu
        inst v_mix(d: i32, a: src<i32>, b: src<i32>, c: src<i32>) {
          does     d = (a * b) ^ c
          syntax   \"v_mix {d}, {a}, {b}, {c}\"
          encoding vop3(1000, d, a, b, c)
        }";
    let module = "define amdgpu_kernel void @run(ptr addrspace(1) %out, i32 %n) {
        %id = call i32 @llvm.amdgcn.workitem.id.x()
        %to = getelementptr i32, ptr addrspace(1) %out, i32 %id
        %product = mul i32 %id, %n
        %mixed = xor i32 %product, 1000
        store i32 %mixed, ptr addrspace(1) %to
        ret void\n}\ndeclare i32 @llvm.amdgcn.workitem.id.x()";
    let folder = Folder::with(&[("mix.isa", extension), ("k.ll", &[TRIPLE, module].concat())]);
    assert!(folder.run(TENONC, "--ext mix.isa k.ll -o -").contains("\tv_mix v"));
    folder.run(TENONC, "--ext mix.isa k.ll -filetype=obj -o k.o");
    let found = launch(&folder, "k.o", "--ext mix.isa --kernel run --grid 3 --group 3 --arg out:out:12 --arg u32:7");
    assert_eq!(found, [1000, 7 ^ 1000, 14 ^ 1000]);
}

#[test]
fn what_a_gpu_cannot_do_is_an_error() {
    for (module, message) in [
        (
            "define double @f(double %x) {\n%y = call double @llvm.sin.f64(double %x)\nret double %y\n}\ndeclare double @llvm.sin.f64(double)",
            "no runtime library",
        ),
        ("define void @f() \"target-cpu\"=\"gfx900\" {\nret void\n}", "`gfx900` is not supported"),
        ("define void @f() \"target-features\"=\"+wavefrontsize64\" {\nret void\n}", "64 lanes"),
        ("define void @f(i32 %n) {\n%p = alloca i32, i32 %n, addrspace(5)\nret void\n}", "`alloca` is not supported"),
        ("define void @f() {\ncall void asm \"s_nop 0\", \"\"()\nret void\n}", "inline assembly"),
        (
            "@big = addrspace(3) global [70000 x i8] undef\ndefine amdgpu_kernel void @f() {\nstore i8 1, ptr addrspace(3) @big\nret void\n}",
            "local memory",
        ),
    ] {
        let errors = refusal(&Folder::with(&[("f.ll", &[TRIPLE, module].concat())]), "f.ll -o f.s");
        assert!(errors.contains(message) && errors.contains("`f`"), "{errors}");
    }
}
