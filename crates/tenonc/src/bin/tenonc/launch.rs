//! The options of `sim` that launch a kernel.

use std::path::PathBuf;

use clap::Args;
use tenonc::{KernelArgument, Launch};
use tenonc_ir::Result;

use crate::files;

const MOST_BYTES: u32 = 1 << 29;

#[derive(Args)]
#[command(next_help_heading = "Kernels")]
pub struct Kernel {
    /// Launch this kernel of a code object
    #[arg(long, value_name = "NAME", requires_all = ["grid", "group"], conflicts_with = "arguments")]
    kernel: Option<String>,

    /// The number of work-items
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = sizes, requires = "kernel")]
    grid: Option<[u32; 3]>,

    /// The number of work-items in a work-group
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = sizes, requires = "kernel")]
    group: Option<[u32; 3]>,

    /// The kernel's next argument: in:FILE, out:FILE:BYTES, inout:FILE:FILE, local:BYTES, bytes:FILE, or a number such
    /// as u32:7, i64:-1 or f32:0.5
    #[arg(long = "arg", value_name = "KIND:VALUE", value_parser = argument, requires = "kernel")]
    kernel_arguments: Vec<Argument>,
}

#[derive(Clone)]
struct Argument {
    value: KernelArgument,
    /// The file that has its bytes, and the one that gets them afterwards.
    from: Option<PathBuf>,
    to: Option<PathBuf>,
}

fn sizes(text: &str) -> Result<[u32; 3], &'static str> {
    let given: Option<Vec<u32>> =
        text.split([',', 'x']).map(|size| size.parse().ok().filter(|&size| size > 0)).collect();
    let given = given.filter(|given| given.len() <= 3).ok_or("expected one to three positive numbers, as in `64,4`")?;
    Ok([0, 1, 2].map(|axis| given.get(axis).copied().unwrap_or(1)))
}

fn argument(text: &str) -> Result<Argument, String> {
    let (kind, rest) = text.split_once(':').ok_or("expected a kind, a colon and a value, as in `u32:7`")?;
    let length = |text: &str| {
        let length = text.parse().ok().filter(|&length: &u32| length <= MOST_BYTES);
        length.ok_or(format!("`{text}` is not a number of bytes up to {MOST_BYTES}"))
    };
    let (value, from, to) = match (kind, rest.rsplit_once(':')) {
        ("in", _) => (KernelArgument::Buffer(Vec::new()), Some(rest), None),
        ("bytes", _) => (KernelArgument::Value(Vec::new()), Some(rest), None),
        ("out", Some((path, bytes))) => (KernelArgument::Buffer(vec![0; length(bytes)? as usize]), None, Some(path)),
        ("inout", Some((from, to))) => (KernelArgument::Buffer(Vec::new()), Some(from), Some(to)),
        ("out" | "inout", None) => return Err("expected `out:FILE:BYTES` or `inout:FILE:FILE`".to_owned()),
        ("local", _) => (KernelArgument::Local(length(rest)?), None, None),
        _ => (KernelArgument::Value(number(kind, rest)?), None, None),
    };
    Ok(Argument { value, from: from.map(Into::into), to: to.map(Into::into) })
}

fn number(kind: &str, text: &str) -> Result<Vec<u8>, String> {
    let bytes = match kind {
        "f32" => text.parse::<f32>().ok().map(|number| number.to_le_bytes().to_vec()),
        "f64" => text.parse::<f64>().ok().map(|number| number.to_le_bytes().to_vec()),
        "u8" | "u16" | "u32" | "u64" | "i8" | "i16" | "i32" | "i64" => {
            let bits: usize = kind[1..].parse().unwrap_or_default();
            let least = if kind.starts_with('i') { -1i128 << (bits - 1) } else { 0 };
            let number =
                text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| i128::from_str_radix(digits, 16));
            number
                .ok()
                .filter(|it| (least..least + (1 << bits)).contains(it))
                .map(|it| it.to_le_bytes()[..bits / 8].to_vec())
        }
        _ => return Err("the kinds are in, out, inout, local, bytes, u8 to u64, i8 to i64, f32 and f64".to_owned()),
    };
    bytes.ok_or(format!("`{text}` is not a number that fits {kind}"))
}

impl Kernel {
    /// Reads the files, if there is a kernel to launch.
    pub fn launch(&self) -> Result<Option<Launch>> {
        let (Some(kernel), Some(grid), Some(group)) = (&self.kernel, self.grid, self.group) else { return Ok(None) };
        let mut launch = Launch::new(kernel, grid, group);
        for Argument { value, from, .. } in &self.kernel_arguments {
            let mut value = value.clone();
            if let (Some(path), KernelArgument::Buffer(bytes) | KernelArgument::Value(bytes)) = (from, &mut value) {
                *bytes = files::read(path)?.1;
            }
            launch.arguments.push(value);
        }
        Ok(Some(launch))
    }

    pub fn write_results(&self, launch: &Launch) -> Result<()> {
        for (argument, value) in self.kernel_arguments.iter().zip(&launch.arguments) {
            if let (Some(path), KernelArgument::Buffer(bytes)) = (&argument.to, value) {
                files::write(path, bytes)?;
            }
        }
        Ok(())
    }
}
