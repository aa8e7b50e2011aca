//! Turns encodings, address forms and registers into the tables that `start.c` declares and `decoder.c` runs.

use std::collections::BTreeMap;
use std::fmt::Write;

use tenonc_isa::{
    AddressForm, AddressKindId, Chunk, Guard, IndexExtension, Isa, Opcode, OperandKind, PhysReg, RelocationId, Source,
    Word,
};

use super::Machine;

/// The slots of an address's components, which those of its parts follow.
const FIRST_PART: usize = 4;
const NOTHING: &str = "{0, 0}";

/// Each with the row that ends it, since C has no empty arrays.
const TABLES: [(&str, &str); 9] = [
    ("field", "0, 0, 0, 0"),
    ("word", "0, false, false, 0, 0, {0, 0}"),
    ("guard", "0, 0, 0, 0, 0"),
    ("chunk", "0, 0, {0, 0}"),
    ("form", "false, false, 0, {false, false}, {0, 0}, {0, 0}"),
    ("member", "0, 0"),
    ("operand", "0, {false, false}, {0, 0}, {0, 0}"),
    ("encoding", "0, {0, 0}, {0, 0}, {0, 0}"),
    ("register", "0, 0, false, {0, 0}"),
];

struct Tables<'a> {
    isa: &'a Isa,
    stride: usize,
    rows: BTreeMap<&'static str, Vec<String>>,
    spans: BTreeMap<(&'static str, Vec<String>), String>,
}

pub(super) fn tables(machine: &Machine<'_>, opcodes: &[Opcode]) -> String {
    let isa = machine.isa;
    let forms = isa.address_kinds.values().iter().flat_map(|kind| &kind.forms);
    let stride = FIRST_PART + forms.map(|form| form.parts.len()).max().unwrap_or(0);
    let mut tables = Tables { isa, stride, rows: BTreeMap::new(), spans: BTreeMap::new() };
    for (number, &opcode) in opcodes.iter().enumerate() {
        tables.instruction(number, opcode);
    }
    for (id, register) in isa.registers.iter() {
        let is_real = id.index() < machine.base.registers.len() && register.parts.is_empty();
        let dwarf_number = register.dwarf_number.filter(|_| is_real).map_or(-1, i32::from);
        let class = isa.classes.values().iter().find(|class| class.registers.contains(&id));
        let is_zero = class.is_some_and(|class| class.zero_register == Some(id));
        let clears_above = class.and_then(|class| class.clears_above).unwrap_or(128);
        let parts = tables.members(&register.parts);
        tables.rows.entry("register").or_default().push(format!("{dwarf_number}, {clears_above}, {is_zero}, {parts}"));
    }

    let operands = opcodes.iter().map(|&opcode| isa[opcode].operands.len()).fold(1, usize::max);
    let to_end = u8::from(isa.relative_to_end);
    let mut text = format!(
        "#define TENON_OPERANDS {operands}\n#define TENON_STRIDE {stride}\n#define TENON_RELATIVE_TO_END {to_end}\n"
    );
    for (name, end) in TABLES {
        writeln!(text, "\nstatic const struct tenon_{name} tenon_{name}s[] = {{").ok();
        for row in tables.rows.get(name).into_iter().flatten().map(String::as_str).chain([end]) {
            writeln!(text, "    {{{row}}},").ok();
        }
        text += "};\n";
    }
    text
}

impl Tables<'_> {
    /// Adds rows to a table, unless it has them already, and spells their span.
    fn add(&mut self, table: &'static str, rows: Vec<String>) -> String {
        let all = self.rows.entry(table).or_default();
        let span = self.spans.entry((table, rows)).or_insert_with_key(|(_, rows)| {
            all.extend_from_slice(rows);
            format!("{{{}, {}}}", all.len() - rows.len(), rows.len())
        });
        span.clone()
    }

    fn instruction(&mut self, number: usize, opcode: Opcode) {
        let (isa, stride) = (self.isa, self.stride);
        let instruction = &isa[opcode];
        let operands = instruction.operands.iter().map(|operand| self.operand(operand.kind)).collect();
        let operands = self.add("operand", operands);
        for encoding in &instruction.encodings {
            let chunk = |chunk: &Chunk| match chunk {
                Chunk::Word(word) => format!("-1, -1, {}", self.words(std::slice::from_ref(word), stride)),
                Chunk::Part { operand, part } => format!("{operand}, {part}, {NOTHING}"),
            };
            let mut chunks: Vec<String> = encoding.chunks.iter().map(chunk).collect();
            let mut guards = Vec::new();
            for (index, operand) in (0..).zip(&instruction.operands) {
                match operand.kind {
                    // Every address needs its form chosen, even one that has no words of its own.
                    OperandKind::Address(_) => chunks.push(format!("{index}, -1, {NOTHING}")),
                    OperandKind::Register { fixed: Some(register), .. } => {
                        guards.push(pin(index, isa.registers[register].number.into()));
                    }
                    _ => {}
                }
            }
            guards.extend(&encoding.guards);
            let (chunks, guards) = (self.add("chunk", chunks), self.guards(&guards, stride));
            self.rows.entry("encoding").or_default().push(format!("{number}, {operands}, {chunks}, {guards}"));
        }
    }

    fn operand(&mut self, kind: OperandKind) -> String {
        let isa = self.isa;
        let plain = number(false, false);
        let how = match kind {
            OperandKind::Register { class, .. } => {
                return format!("TENON_REGISTER, {plain}, {}, {NOTHING}", self.members(&isa.classes[class].registers));
            }
            OperandKind::Address(kind) => {
                let members = self.members(&isa.classes[isa.address_kinds[kind].class].registers);
                return format!("TENON_ADDRESS, {plain}, {members}, {}", self.forms(kind));
            }
            OperandKind::Immediate(range) => number(range.is_signed(), false),
            OperandKind::Symbol(relocation) => self.symbol(relocation),
            OperandKind::Label => number(true, true),
            OperandKind::Condition => plain,
        };
        format!("TENON_NUMBER, {how}, {NOTHING}, {NOTHING}")
    }

    fn symbol(&self, relocation: RelocationId) -> String {
        number(true, self.isa.relocations[relocation].is_relative)
    }

    fn members(&mut self, registers: &[PhysReg]) -> String {
        let rows = registers.iter().map(|&id| format!("{}, {}", self.isa.registers[id].number, id.0)).collect();
        self.add("member", rows)
    }

    fn forms(&mut self, kind: AddressKindId) -> String {
        let isa = self.isa;
        let rows = isa.address_kinds[kind].forms.iter().map(|form| self.form(form)).collect();
        self.add("form", rows)
    }

    fn form(&mut self, form: &AddressForm) -> String {
        let shape = form.shape;
        let mut guards = form.guards.clone();
        // What cannot vary takes no bits.
        if shape.scales.is_power_of_two() {
            guards.push(pin(AddressForm::SCALE, shape.scales.ilog2().into()));
        }
        if shape.relocation.is_none() && shape.displacement.least == shape.displacement.most {
            guards.push(pin(AddressForm::DISPLACEMENT, shape.displacement.least as u64));
        }
        let parts = form.parts.iter().map(|words| format!("-1, -1, {}", self.words(words, 1))).collect();
        let (parts, guards) = (self.add("chunk", parts), self.guards(&guards, 1));
        let extension = match shape.extension {
            IndexExtension::None => "TENON_WHOLE",
            IndexExtension::Zero32 => "TENON_ZERO_32",
            IndexExtension::Sign32 => "TENON_SIGN_32",
        };
        let displacement =
            shape.relocation.map_or_else(|| number(shape.displacement.is_signed(), false), |it| self.symbol(it));
        format!("{}, {}, {extension}, {displacement}, {guards}, {parts}", shape.has_base, shape.scales != 0)
    }

    /// `stride` is the distance between the slots of what the words call operands.
    fn words(&mut self, words: &[Word], stride: usize) -> String {
        let row = |word: &Word| {
            let ones = |width: u8| !u64::MAX.unbounded_shl(width.into());
            let (mut mask, mut fields) = (ones(word.bits), Vec::new());
            for (field, to) in word.fields.iter().filter_map(|field| Some((field, field.to?))) {
                mask &= !(ones(field.width) << to);
                let slot = match field.source {
                    Source::Operand(operand) => usize::from(operand) * stride,
                    Source::Part { operand, part } => usize::from(operand) * stride + FIRST_PART + usize::from(part),
                };
                fields.push(format!("{slot}, {}, {}, {to}", field.from, field.width));
            }
            let Word { bits, little_endian, is_optional, constant, .. } = word;
            format!("{bits}, {little_endian}, {is_optional}, {mask:#x}, {constant:#x}, {}", self.add("field", fields))
        };
        let rows = words.iter().map(row).collect();
        self.add("word", rows)
    }

    fn guards(&mut self, guards: &[Guard], stride: usize) -> String {
        let slot = |operand: u8| usize::from(operand) * stride;
        let row = |guard: &Guard| match *guard {
            Guard::Bits { operand, mask, value, equal } => {
                let kind = if equal { "TENON_EQUAL" } else { "TENON_UNEQUAL" };
                Some(format!("{kind}, {}, 0, {mask:#x}, {value:#x}", slot(operand)))
            }
            Guard::Same(a, b) => Some(format!("TENON_SAME, {}, {}, 0, 0", slot(a), slot(b))),
            // Whatever the bits hold fits them.
            Guard::Fits { .. } => None,
        };
        self.add("guard", guards.iter().filter_map(row).collect())
    }
}

fn pin(operand: u8, value: u64) -> Guard {
    Guard::Bits { operand, mask: u64::MAX, value, equal: true }
}

fn number(is_signed: bool, is_relative: bool) -> String {
    format!("{{{is_signed}, {is_relative}}}")
}
