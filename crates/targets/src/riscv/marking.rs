//! How a RISC-V file says which extensions and which ABI it is for.

use tenonc_emit::{Marking, Marks, Scopes};
use tenonc_ir::{Error, Result, bail};
use tenonc_isa::{Features, Isa};

const SHT_RISCV_ATTRIBUTES: u32 = 0x7000_0003;
const EF_RISCV_RVC: u32 = 1;
const TAG_FILE: u8 = 1;
const TAG_STACK_ALIGN: u8 = 4;
const TAG_ARCH: u8 = 5;

/// In their canonical order: a feature, and what it adds to the name of an architecture.
const EXTENSIONS: [(&str, &str); 12] = [
    ("m", "m2p0"),
    ("a", "a2p1"),
    ("f", "f2p2"),
    ("d", "d2p2"),
    ("c", "c2p0"),
    ("zicond", "zicond1p0"),
    ("", "zicsr2p0_zifencei2p0"),
    ("zihintpause", "zihintpause2p0"),
    ("zmmul", "zmmul1p0"),
    ("zca", "zca1p0"),
    ("zba", "zba1p0"),
    ("zbb", "zbb1p0"),
];

#[derive(Debug)]
pub(super) struct Attributes;

fn has(isa: &Isa, features: Features, name: &str) -> bool {
    isa.features.iter().position(|feature| feature.name == name).is_some_and(|bit| features >> bit & 1 != 0)
}

/// Such as `rv32i2p1_m2p0_c2p0`.
fn architecture(isa: &Isa, features: Features) -> String {
    // Older assemblers do not know Zca, which C includes.
    let is_stated =
        |name: &str| name.is_empty() || has(isa, features, name) && !(name == "zca" && has(isa, features, "c"));
    let stated = EXTENSIONS.iter().filter(|extension| is_stated(extension.0));
    stated.fold(format!("rv{}i2p1", isa.pointer.bits()), |name, extension| name + "_" + extension.1)
}

/// The features of an architecture with or without versions: `rv64gc_zba`.
fn parse(isa: &Isa, name: &str) -> Result<Features> {
    let Some(rest) = name.strip_prefix(&format!("rv{}", isa.pointer.bits())) else {
        bail!("`{name}` is not an architecture of {}", isa.name);
    };
    let mut features = 0;
    for part in rest.replacen('g', "imafd", usize::from(rest.starts_with('g'))).split('_') {
        let (letters, long) = part.split_at(part.find(['z', 's', 'x']).unwrap_or(part.len()));
        let names = letters.split_inclusive(|_| true).chain([without_version(long)]);
        features = names.fold(features, |features, name| isa.change_features(features, name));
    }
    Ok(features)
}

fn without_version(name: &str) -> &str {
    name.split(|letter: char| letter.is_ascii_digit()).next().unwrap_or_default()
}

impl Marking for Attributes {
    fn marks(&self, isa: &Isa, features: Features) -> Marks {
        let float_abi = isa.abi_for(features).unwrap_or(0) as u32;
        let sized =
            |head: &[u8], body: &[u8]| [head, &((head.len() + 4 + body.len()) as u32).to_le_bytes(), body].concat();
        let tags = [&[TAG_STACK_ALIGN, 16, TAG_ARCH], architecture(isa, features).as_bytes(), b"\0"].concat();
        let vendor = sized(&[], &[b"riscv\0", &sized(&[TAG_FILE], &tags)[..]].concat());
        Marks {
            os_abi: None,
            elf_flags: float_abi << 1 | if has(isa, features, "zca") { EF_RISCV_RVC } else { 0 },
            attributes: Some((".riscv.attributes", SHT_RISCV_ATTRIBUTES, [b"A", &vendor[..]].concat())),
        }
    }

    fn announcement(&self, isa: &Isa, from: Option<Features>, to: Features) -> String {
        let name = architecture(isa, to);
        match from {
            None => {
                format!("\t.attribute {TAG_STACK_ALIGN}, 16\n\t.attribute {TAG_ARCH}, \"{name}\"\n\t.option norelax\n")
            }
            Some(_) => format!("\t.option arch, {name}\n"),
        }
    }

    fn may_shrink_code(&self) -> bool {
        true
    }

    fn directives(&self) -> &[&str] {
        &[".option", ".attribute"]
    }

    fn obey(&self, isa: &Isa, directive: &str, operands: &str, features: &mut Scopes) -> Result<()> {
        let operands: Vec<&str> = operands.split(',').map(|operand| operand.trim().trim_matches('"')).collect();
        match (directive, &operands[..]) {
            (".attribute", ["5" | "arch", name]) => features.current = parse(isa, name)?,
            (".attribute", [_, _]) | (".option", ["pic" | "nopic" | "relax" | "norelax"]) => {}
            (".option", ["push"]) => features.saved.push(features.current),
            (".option", ["pop"]) => {
                features.current =
                    features.saved.pop().ok_or_else(|| Error::new("there is no `.option push` to undo"))?;
            }
            (".option", ["rvc"]) => features.current = isa.change_features(features.current, "+c"),
            (".option", ["norvc"]) => features.current = isa.change_features(features.current, "-zca"),
            (".option", ["arch", changes @ ..]) => {
                for &change in changes {
                    features.current = match change {
                        "-c" => isa.change_features(features.current, "-zca"),
                        _ if change.starts_with(['+', '-']) => {
                            isa.change_features(features.current, without_version(change))
                        }
                        _ => parse(isa, change)?,
                    };
                }
            }
            _ => bail!("`{directive} {}` is not supported", operands.join(", ")),
        }
        features.used |= features.current;
        Ok(())
    }
}
