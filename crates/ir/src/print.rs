//! Prints a function for people to read. Constants are shown where they are used.

use std::fmt::{self, Write};

use crate::{Block, Function, MathFunction, Module, Op, Type, Value};

impl Function {
    pub fn display<'a>(&'a self, module: &'a Module) -> impl fmt::Display + 'a {
        fmt::from_fn(move |f| {
            writeln!(f, "function @{} {{", module.symbols[self.symbol].name)?;
            for (id, slot) in self.slots.iter() {
                writeln!(f, "  {id}: size {}, align {}", slot.size, slot.align)?;
            }
            for block in self.blocks() {
                writeln!(f, "{}:", self.display_header(block))?;
                for value in self.insts(block) {
                    writeln!(f, "  {}", self.display_inst(module, value))?;
                }
            }
            writeln!(f, "}}")
        })
    }

    /// A block's name and parameters.
    pub fn display_header(&self, block: Block) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            write!(f, "{block}")?;
            let params = self.params(block);
            if !params.is_empty() {
                write!(f, "({})", list(params, |f, &param| write!(f, "{param}: {}", self.ty(param))))?;
            }
            self.label(block).map_or(Ok(()), |label| write!(f, " {label}"))
        })
    }

    pub fn display_inst<'a>(&'a self, module: &'a Module, value: Value) -> impl fmt::Display + 'a {
        fmt::from_fn(move |f| {
            let inst = &self[value];
            if inst.ty != Type::VOID {
                write!(f, "{value}: {} = ", inst.ty)?;
            }
            write!(f, "{}", inst.op)?;
            match inst.op {
                Op::ICmp => write!(f, " {}", inst.int_predicate()),
                Op::FCmp => write!(f, " {}", inst.float_predicate()),
                Op::Math => write!(f, " {}", MathFunction::ALL[inst.imm as usize]),
                Op::Reduce => write!(f, " {}", Op::ALL[inst.imm as usize]),
                Op::AtomicRmw => write!(f, " {}", inst.access().rmw_op()),
                _ => Ok(()),
            }?;
            for (name, _) in inst.flags.iter_names() {
                write!(f, " {}", name.to_lowercase())?;
            }
            if inst.args.len > 0 {
                write!(f, " {}", self.display_operands(module, self.args(value)))?;
            }
            let lane = |f: &mut fmt::Formatter<'_>, &lane: &u32| match lane {
                Self::ANY_LANE => f.write_char('_'),
                _ => write!(f, "{lane}"),
            };
            match inst.op {
                Op::Shuffle => write!(f, ", [{}]", list(self.shuffle_mask(value), lane)),
                Op::JumpTable => write!(f, ", [{}]", list(self.jump_table(value), lane)),
                Op::Extract | Op::Insert | Op::Result | Op::IsFpClass | Op::Prefetch | Op::Intrinsic => {
                    write!(f, ", {}", inst.imm)
                }
                op if op.has_access() => write!(f, ", {}", inst.access()),
                _ => Ok(()),
            }?;
            if inst.op.is_terminator() && !inst.block.is_none() {
                for (position, edge) in self.edges(inst.block).iter().enumerate() {
                    write!(f, "{} {}", if position == 0 { " ->" } else { "," }, edge.target)?;
                    if edge.args.len > 0 {
                        write!(f, "({})", self.display_operands(module, self.edge_args(edge)))?;
                    }
                }
            }
            Ok(())
        })
    }

    fn display_operands<'a>(&'a self, module: &'a Module, values: &'a [Value]) -> impl fmt::Display + 'a {
        list(values, move |f, &value| self.write_operand(f, module, value))
    }

    fn write_operand(&self, f: &mut fmt::Formatter<'_>, module: &Module, value: Value) -> fmt::Result {
        let inst = &self[value];
        match inst.op {
            Op::Const | Op::WideConst => match self.as_signed(value) {
                Some(_) if inst.ty == Type::I1 => write!(f, "{}", inst.imm != 0),
                Some(number) => write!(f, "{number}"),
                None => {
                    write!(f, "{} 0x", inst.ty)?;
                    let mut words = self.words(value).iter().rev();
                    words.next().map_or(Ok(()), |word| write!(f, "{word:x}"))?;
                    words.try_for_each(|word| write!(f, "{word:016x}"))
                }
            },
            Op::Undef => f.write_str("undef"),
            Op::Symbol => match inst.symbol() {
                (symbol, 0) => write!(f, "@{}", module.symbols[symbol].name),
                (symbol, offset) => write!(f, "@{}{offset:+}", module.symbols[symbol].name),
            },
            Op::Slot => write!(f, "{}", inst.slot()),
            Op::BlockAddress => {
                let (function, label) = inst.block_address();
                write!(f, "@{}.{label}", module.symbols[function].name)
            }
            Op::Vector | Op::Aggregate if inst.block.is_none() => {
                write!(f, "<{}>", self.display_operands(module, self.args(value)))
            }
            _ => write!(f, "{value}"),
        }
    }
}

fn list<T>(items: &[T], write: impl Fn(&mut fmt::Formatter<'_>, &T) -> fmt::Result) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        for (position, item) in items.iter().enumerate() {
            if position > 0 {
                f.write_str(", ")?;
            }
            write(f, item)?;
        }
        Ok(())
    })
}
