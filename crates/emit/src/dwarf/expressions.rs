//! Turns the front end's expressions, and the places of their operands, into DWARF's locations.
//!
//! Whatever cannot be said exactly gives no location, so a debugger shows no value rather than a wrong one.

use gimli::write::{Address, Expression};
use gimli::{DwOp, Register};
use tenonc_ir::SymbolId;
use tenonc_ir::debug::{Graph, operation, split_fragment};
use tenonc_isa::{Isa, PhysReg};
use tenonc_mir::debug::{Piece, Place};

const DEREFERENCE: u64 = gimli::DW_OP_deref.0 as u64;
const STACK_VALUE: u64 = gimli::DW_OP_stack_value.0 as u64;

/// One operation of an expression, with its operands.
type Step<'a> = (u64, &'a [u64]);

fn steps(mut words: &[u64]) -> Option<Vec<Step<'_>>> {
    let mut steps = Vec::new();
    while let Some((&code, rest)) = words.split_first() {
        let count = match (code, DwOp(code as u8)) {
            (operation::CONVERT, _) => 2,
            (operation::ARGUMENT, _) => 1,
            (0x100.., _) => return None,
            (_, gimli::DW_OP_constu | gimli::DW_OP_consts | gimli::DW_OP_plus_uconst | gimli::DW_OP_deref_size) => 1,
            // From `dup` to `swap`, from `abs` to `xor`, the comparisons and the small literals.
            (DEREFERENCE | STACK_VALUE | 0x12..=0x14 | 0x16 | 0x19..=0x27 | 0x29..=0x2e | 0x30..=0x4f, _) => 0,
            _ => return None,
        };
        let operands;
        (operands, words) = rest.split_at_checked(count)?;
        steps.push((code, operands));
    }
    Some(steps)
}

/// Puts together the location of one variable, from its pieces in order.
pub(super) struct Builder<'a> {
    isa: &'a Isa,
    expression: Expression,
    /// How many of the variable's bits are described.
    end: u64,
    has_any: bool,
}

impl<'a> Builder<'a> {
    pub fn new(isa: &'a Isa) -> Self {
        Self { isa, expression: Expression::new(), end: 0, has_any: false }
    }

    pub fn finish(self) -> Option<Expression> {
        self.has_any.then_some(self.expression)
    }

    pub fn add_piece(&mut self, graph: Graph<'_>, piece: &Piece) {
        let words = graph.get(piece.expression).map(|expression| expression.words()).unwrap_or_default();
        self.add_fragment(&words, |this, steps| match (steps, piece.operands.as_slice()) {
            ([], &[Place::Register(register, 8..)]) if !piece.is_address => {
                this.number(register).map(|number| this.expression.op_reg(number))
            }
            ([], &[Place::Memory(base, offset, 8..)]) if !piece.is_address => this.push(Place::Sum(base, offset)),
            _ => {
                if !steps.iter().any(|step| step.0 == operation::ARGUMENT) {
                    this.push(*piece.operands.first()?)?;
                }
                this.compute(steps, &piece.operands, piece.is_address)
            }
        });
    }

    /// `words` start from the address of `symbol`, or else give a constant.
    pub fn add_global(&mut self, words: &[u64], symbol: Option<SymbolId>) {
        self.add_fragment(words, |this, steps| {
            match symbol {
                Some(symbol) => this.expression.op_addr(Address::Symbol { symbol: symbol.index(), addend: 0 }),
                None => matches!(steps, [(_, [_]), (STACK_VALUE, _)]).then_some(())?,
            }
            this.compute(steps, &[], true)
        });
    }

    fn add_fragment(&mut self, words: &[u64], describe: impl FnOnce(&mut Self, &[Step<'_>]) -> Option<()>) {
        let (words, fragment) = split_fragment(words);
        let (before, bits) = (self.expression.clone(), fragment.clone().unwrap_or(0..u64::MAX));
        let Some(gap) = bits.start.checked_sub(self.end) else { return };
        self.end_piece(gap);
        if steps(words).and_then(|steps| describe(self, &steps)).is_none() {
            self.expression = before;
            return;
        }
        self.end_piece(fragment.map_or(0, |bits| bits.end - bits.start));
        (self.end, self.has_any) = (bits.end, true);
    }

    fn end_piece(&mut self, bits: u64) {
        match bits {
            0 => {}
            _ if bits.is_multiple_of(8) => self.expression.op_piece(bits / 8),
            _ => self.expression.op_bit_piece(bits, 0),
        }
    }

    fn number(&self, register: PhysReg) -> Option<Register> {
        self.isa.registers[register].dwarf_number.map(Register)
    }

    fn push(&mut self, place: Place) -> Option<()> {
        match place {
            Place::Constant(bits) => self.expression.op_consts(bits as i64),
            Place::Sum(base, offset) => self.expression.op_breg(self.number(base)?, offset),
            Place::Register(register, bits) => {
                self.expression.op_breg(self.number(register)?, 0);
                self.extend(bits.into(), false)?;
            }
            Place::Memory(base, offset, bits) => {
                self.expression.op_breg(self.number(base)?, offset);
                self.expression.op_deref_size(bits.div_ceil(8) as u8);
                self.extend(bits.into(), false)?;
            }
        }
        Some(())
    }

    /// Fills the top of the stack, which is as wide as an address, from its low `bits`.
    fn extend(&mut self, bits: u64, is_signed: bool) -> Option<()> {
        let spare = u64::from(self.isa.pointer.bits()).checked_sub(bits)?;
        for op in [gimli::DW_OP_shl, if is_signed { gimli::DW_OP_shra } else { gimli::DW_OP_shr }]
            .into_iter()
            .filter(|_| spare > 0)
        {
            self.expression.op_constu(spare);
            self.expression.op(op);
        }
        Some(())
    }

    fn compute(&mut self, steps: &[Step<'_>], operands: &[Place], is_address: bool) -> Option<()> {
        let (steps, is_value) = match steps {
            [rest @ .., (STACK_VALUE, _)] => (rest, true),
            [rest @ .., (DEREFERENCE, _)] if !is_address => (rest, false),
            _ => (steps, !is_address),
        };
        let is_narrow = |place: &Place| matches!(*place, Place::Register(_, bits) | Place::Memory(.., bits) if bits < self.isa.pointer.bits());
        let has_narrow = operands.iter().any(is_narrow);
        for &(code, arguments) in steps {
            match (code, DwOp(code as u8), arguments) {
                (operation::ARGUMENT, _, &[number]) => self.push(*operands.get(number as usize)?)?,
                (operation::CONVERT, _, &[bits, encoding]) => {
                    self.extend(bits, encoding == gimli::DW_ATE_signed.0.into())?
                }
                (_, gimli::DW_OP_constu, &[number]) => self.expression.op_constu(number),
                (_, gimli::DW_OP_consts, &[number]) => self.expression.op_consts(number as i64),
                (_, gimli::DW_OP_plus_uconst, &[number]) => self.expression.op_plus_uconst(number),
                (_, gimli::DW_OP_deref_size, &[size]) => self.expression.op_deref_size(size as u8),
                // These would see a narrow number's sign in the wrong place.
                (_, gimli::DW_OP_shra | gimli::DW_OP_div | gimli::DW_OP_mod | DwOp(0x29..=0x2e), _) if has_narrow => {
                    return None;
                }
                (STACK_VALUE, ..) => return None,
                (_, op, _) => self.expression.op(op),
            }
        }
        if is_value {
            self.expression.op(gimli::DW_OP_stack_value);
        }
        Some(())
    }
}
