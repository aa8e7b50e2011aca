//! Legalizes small functions for mock targets, and checks that they are legal and compute what they did before.

mod effects;
mod interpreter;
mod numbers;
mod shapes;
mod targets;

use fastrand::Rng;
use tenonc_codegen::legalize::{Context, Legalizer, Libcalls};
use tenonc_ir::*;

use interpreter::{Machine, STACK, float_bits, is_nan};
use targets::{TARGETS, Target};

struct Bench {
    target: Target,
    module: Module,
    libcalls: Libcalls,
    reach: Table<SymbolId, Reach>,
    legalizer: Legalizer,
    optimize: bool,
    rng: Rng,
}

fn benches() -> impl Iterator<Item = Bench> {
    TARGETS.into_iter().map(Bench::new)
}

/// A function whose `body` gives the values to return.
fn function(params: &[Type], body: impl FnOnce(&mut Builder, &[Value]) -> Vec<Value>) -> Function {
    let mut function = Function::default();
    function.clear(SymbolId(0));
    let entry = function.add_block();
    let values: Vec<Value> = params.iter().map(|&ty| function.add_param(entry, ty)).collect();
    let mut builder = Builder::at_end(&mut function, entry);
    let results = body(&mut builder, &values);
    builder.ret(&results);
    function.signature.params = params.iter().copied().map(Param::new).collect();
    function.signature.results = results.iter().map(|&result| Param::new(function.ty(result))).collect();
    function
}

fn constant(builder: &mut Builder, ty: Type, bits: u128) -> Value {
    builder.function.wide_constant(ty, &[bits as u64, (bits >> 64) as u64])
}

impl Bench {
    fn new(target: Target) -> Self {
        let mut module = Module::default();
        module.types = Types::new(target.layout());
        for name in ["tested", "near", "far", "llvm.known"] {
            module.add_symbol(Symbol::new(name.into(), SymbolKind::Function(FunctionInfo::default()))).unwrap();
        }
        let libcalls = Libcalls::declare(&mut module);
        let reach = module.symbols.keys().map(|id| if id.0 < 2 { Reach::Relative } else { Reach::Indirect }).collect();
        Self {
            target,
            module,
            libcalls,
            reach,
            legalizer: Legalizer::default(),
            optimize: true,
            rng: Rng::with_seed(7),
        }
    }

    fn try_legalize(&mut self, input: &Function) -> Result<Function> {
        let context = Context {
            module: &self.module,
            target: &self.target,
            libcalls: &self.libcalls,
            reach: &self.reach,
            optimize: self.optimize,
            intrinsics: &[(SymbolId(3), 77)].into_iter().collect(),
            returns_in_registers: &|parts| parts.len() <= 3,
            passing: None,
        };
        let mut output = Function::default();
        self.legalizer.run(&context, input, &mut output)?;
        verify(&self.module, &output).unwrap_or_else(|error| panic!("{error}\n{}", output.display(&self.module)));
        self.target.assert_legal(&self.module, &output);
        Ok(output)
    }

    fn legalize(&mut self, input: &Function) -> Function {
        self.try_legalize(input)
            .unwrap_or_else(|error| panic!("{:?}: {error}\n{}", self.target, input.display(&self.module)))
    }

    /// Mostly values at which something changes.
    fn sample(&mut self, ty: Type) -> u128 {
        let (rng, width) = (&mut self.rng, ty.bits());
        if ty.is_float() {
            let number = match rng.u32(..5) {
                0 => [0.0, f64::INFINITY, f64::NAN, 1e-40, 1e-310, 0.5][rng.usize(..6)],
                1 => 2f64.powi([0, 7, 8, 31, 32, 40, 63, 64, 127, 128][rng.usize(..10)]),
                2 => return rng.u128(..) & eval::mask(width),
                _ => (rng.u128(..) >> rng.u32(..128)) as f64 / 4.0,
            };
            let bits = float_bits(ty, if rng.bool() { number } else { -number });
            return bits.wrapping_add([0, 0, 1, u128::MAX][rng.usize(..4)]) & eval::mask(width);
        }
        let bits = match rng.u32(..6) {
            0 => rng.u128(..3),
            1 => rng.u128(..=u128::from(width)),
            2 => (1u128 << (width - 1)).wrapping_sub(rng.u128(..2)),
            3 => (1u128 << rng.u32(..width) | 1 << rng.u32(..width)) + rng.u128(..2),
            4 => rng.u128(..) >> rng.u32(128 - width..128),
            _ => rng.u128(..),
        };
        (if rng.u32(..4) == 0 { !bits } else { bits }) & eval::mask(width)
    }

    fn check(&mut self, input: &Function, samples: usize) -> Function {
        let output = self.legalize(input);
        for _ in 0..samples {
            let args: Vec<u128> = input.signature.params.iter().map(|param| self.sample(param.ty)).collect();
            self.compare(input, &output, &args);
        }
        output
    }

    /// Calls both forms. Bits that the legal one may not rely on are random.
    fn compare(&mut self, input: &Function, output: &Function, args: &[u128]) {
        let (mut before, mut after) = (Machine::new(&self.module), Machine::new(&self.module));
        let expected = before.run(input, args);
        if before.is_undefined {
            return;
        }
        let wholes = |parts: &[Param]| -> Vec<Vec<Param>> {
            parts.split_inclusive(|part| !part.flags.contains(ParamFlags::CONTINUED)).map(<[_]>::to_vec).collect()
        };
        let (mut params, mut passed) = (wholes(&output.signature.params), Vec::new());
        let buffer = (params.len() > args.len()).then_some(3072);
        if let Some(buffer) = buffer {
            assert!(params.remove(0)[0].flags.contains(ParamFlags::STRUCT_RETURN));
            passed.push(buffer);
        }
        for (parts, &arg) in params.iter().zip(args) {
            let width = self.module.types.layout.without_pointers(parts[0].whole).bits();
            let (bits, part) = (arg | self.rng.u128(..) & !eval::mask(width), parts[0].ty.bits());
            passed.extend(
                after.ordered((0..parts.len() as u32).map(|index| bits >> (index * part) & eval::mask(part)).collect()),
            );
        }
        let mut returned = after.run(output, &passed);
        let (results, mut offset) = (wholes(&output.signature.results), 0u64);
        for (index, (result, expected)) in input.signature.results.iter().zip(expected).enumerate() {
            let ty = self.module.types.layout.without_pointers(result.ty);
            offset = offset.next_multiple_of(self.module.types.align(ty).into());
            let actual = eval::mask(ty.bits())
                & match buffer {
                    Some(buffer) => after.load(buffer + u128::from(offset), ty.bytes()),
                    None => after.join(returned.drain(..results[index].len()).as_slice(), results[index][0].ty.bits()),
                };
            offset += self.module.types.size(ty);
            assert!(
                actual == expected || is_nan(ty, actual) && is_nan(ty, expected),
                "{:?}: {args:x?} gives {actual:x}, not {expected:x}\n{}{}",
                self.target,
                input.display(&self.module),
                output.display(&self.module)
            );
        }
        let same_memory = before.memory[..STACK] == after.memory[..STACK];
        assert!(
            same_memory,
            "{:?}: {args:x?}\n{}{}",
            self.target,
            input.display(&self.module),
            output.display(&self.module)
        );
    }
}
