//! For instances of every described instruction, our bytes must be what `llvm-mc` makes of our text, and what
//! our own assembler does. The decoder must lead back to them.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::Command;

use fastrand::Rng;
use object::{Object, ObjectSection, RelocationFlags, elf};
use tenonc_emit::{Decoder, Encoded, Names, Printer, encode};
use tenonc_ir::{Block, SymbolId};
use tenonc_isa::{Bank, ClassId, Guard, Instruction, Isa, Modifiers, Opcode, OperandKind, Range};
use tenonc_mir::{Address, Anchor, Constraint, Operand, Reg, RegOperand, Role};
use tenonc_targets::{TARGETS, Target};

/// Each instance starts at a multiple of this, so that one of the wrong length does not disturb the rest.
const SLOT: usize = 64;
const FILLER: u8 = 0xd6;
const SYMBOL: Anchor = Anchor::Symbol(SymbolId(0));

struct Instance {
    opcode: Opcode,
    /// A label is an immediate: its distance.
    operands: Vec<Operand>,
    encoded: Encoded,
    /// The other instructions of its packet, which make the values that it reads as new.
    producers: Vec<Instance>,
}

struct Generator<'a> {
    isa: &'a Isa,
    rng: Rng,
}

impl Generator<'_> {
    /// Mostly the edges of `range` and of the widths that shorter encodings have.
    fn number(&mut self, range: Range) -> i64 {
        loop {
            let power = 1i64 << self.rng.choice([0, 0, 3, 7, 7, 8, 15, 16, 31, 32]).unwrap();
            let value = match self.rng.u8(..8) {
                0 => range.least,
                1 => range.most,
                2 => self.rng.i64(range.least..=range.most),
                3 => 0,
                4 | 5 => power - self.rng.i64(0..2),
                _ => -power - self.rng.i64(0..2),
            };
            if range.contains(value >> range.shift << range.shift) {
                return value >> range.shift << range.shift;
            }
        }
    }

    fn register(&mut self, class: ClassId, may_be_reserved: bool) -> Reg {
        let registers = self.isa.classes[class].registers.iter().copied();
        let allowed: Vec<_> =
            registers.filter(|&reg| may_be_reserved || !self.isa.registers[reg].is_reserved).collect();
        // The first of a class often has encodings of its own.
        allowed[if self.rng.u8(..6) == 0 { 0 } else { self.rng.usize(..allowed.len()) }].into()
    }

    /// The `round`th instance takes the `round`th form of an address.
    fn operand(&mut self, description: &Instruction, index: usize, round: usize) -> Operand {
        match description.operands[index].kind {
            OperandKind::Register { class, ty, fixed: None } if self.isa.lanes != 0 => {
                let info = &self.isa.classes[class];
                let code =
                    info.constants.map(|list| self.rng.choice(self.isa.code_lists[list].codes.iter()).unwrap().0);
                let is_half = ty.bits() == 16 && info.modifiers.contains(Modifiers::HIGH);
                match (self.rng.u8(..6), code) {
                    (0, Some(code)) if !is_half => return Operand::Immediate(code),
                    (choice, _) if info.literal.is_some() && (choice == 1 || info.registers.is_empty()) => {
                        return Operand::Immediate(Isa::literal_value(ty, 0x1234));
                    }
                    _ => {}
                }
                let mut reg = self.register(class, false);
                let is_vector = self.isa.registers[reg.as_physical().unwrap()].bank() == Bank::Vector;
                if self.rng.bool() {
                    let allowed = if is_vector { info.modifiers } else { info.modifiers - Modifiers::HIGH };
                    reg = reg.modified(allowed & Modifiers::from_bits_truncate(self.rng.u8(..)));
                }
                Operand::Reg(RegOperand { reg, ty, class, role: Role::Use, constraint: Constraint::Any })
            }
            OperandKind::Register { class, ty, fixed } => {
                let reg = fixed.map_or_else(|| self.register(class, true), Reg::from);
                Operand::Reg(RegOperand { reg, ty, class, role: Role::Use, constraint: Constraint::Any })
            }
            OperandKind::Immediate(Range { list: Some(list), .. }) => {
                Operand::Immediate(self.rng.choice(self.isa.code_lists[list].codes.iter()).unwrap().0)
            }
            OperandKind::Immediate(range) => Operand::Immediate(self.number(range)),
            OperandKind::Symbol(relocation) => Operand::Symbol { anchor: SYMBOL, offset: 0, relocation },
            OperandKind::Condition => {
                let taken: Vec<_> = self.isa.conditions.iter().filter(|(_, info)| description.takes(info)).collect();
                Operand::Condition(taken[round % taken.len()].0)
            }
            OperandKind::Label => {
                let guards = description.encodings.iter().flat_map(|encoding| &encoding.guards);
                let ranges: Vec<_> = guards
                    .filter_map(|guard| match *guard {
                        Guard::Fits { operand, range } if usize::from(operand) == index => Some(range),
                        _ => None,
                    })
                    .collect();
                // Near the edges, whether a branch reaches depends on its own length.
                let range =
                    ranges.get(round % ranges.len().max(1)).copied().unwrap_or(Range::new(-1 << 24, 1 << 24, 0));
                Operand::Immediate(if self.rng.bool() { range.least / 2 } else { range.most / 2 } >> 4 << 4)
            }
            OperandKind::Address(kind) => {
                let kind = &self.isa.address_kinds[kind];
                let shape = kind.forms[round % kind.forms.len()].shape;
                let mut address = Address { extension: shape.extension, ..Address::default() };
                if shape.has_base {
                    address.base = self.register(kind.class, true);
                }
                if let Some(scale) = self.rng.choice((0..8).filter(|n| shape.scales >> n & 1 != 0).collect::<Vec<_>>())
                {
                    (address.index, address.scale) = (self.register(kind.class, false), scale);
                }
                address.displacement = self.number(shape.displacement) as i32;
                if let Some(relocation) = shape.relocation {
                    (address.anchor, address.relocation) = (SYMBOL, relocation);
                    let is_label = self.isa.relocations[relocation].prefix == "%pcrel_lo(";
                    address.displacement %= if is_label { 1 } else { 1 << 20 };
                    address.displacement -= address.displacement % self.isa.relocations[relocation].align as i32;
                }
                Operand::Address(address)
            }
        }
    }
}

/// Whether results have registers of their own, as allocation would see to.
fn are_apart(isa: &Isa, description: &Instruction, operands: &[Operand]) -> bool {
    if isa.lanes != 0 {
        let words = |index: usize| {
            let register = &isa.registers[operands[index].as_reg()?.reg.as_physical()?];
            Some(register.number..register.number + register.words() as u16)
        };
        let meet = |a, b| words(a).zip(words(b)).is_some_and(|(a, b)| a.start < b.end && b.start < a.end);
        let mut early = description.results().filter(|&result| description.operands[result].is_early);
        return early.all(|result| description.inputs().all(|input| !meet(result, input)));
    }
    let units = |reg: Reg| isa.registers[reg.as_physical().unwrap()].units;
    description.results().all(|result| {
        let (own, mut is_shared) = (operands[result].as_reg().unwrap().reg, false);
        for (other, operand) in operands.iter().enumerate().filter(|&(other, _)| other != result) {
            let matters = description.operands[result].is_early
                || description.operands[other].is_written
                || description.packing.new >> other & 1 != 0;
            operand.for_each_reg(|reg, _| is_shared |= matters && units(reg).overlaps(units(own)));
        }
        !is_shared || matches!(description.operands[result].kind, OperandKind::Register { fixed: Some(_), .. })
    })
}

/// An instruction of one word that writes the register, in a slot right before any that counts back to it.
fn producer(generator: &mut Generator<'_>, wanted: RegOperand) -> Instance {
    let isa = generator.isa;
    let makes_it = |opcode: &Opcode| {
        let (description, packing) = (&isa[*opcode], &isa[*opcode].packing);
        let is_plain = description.predicate.is_none() && packing.late == 0 && description.results().eq([0]);
        is_plain
            && packing.slots.count_ones() > 1
            && matches!(description.operands[0].kind, OperandKind::Register { class, .. } if class == wanted.class)
    };
    let opcode =
        isa.instructions.keys().filter(makes_it).min_by_key(|&it| !isa[it].packing.slots.trailing_zeros()).unwrap();
    loop {
        let mut operands: Vec<_> =
            (0..isa[opcode].operands.len()).map(|index| generator.operand(&isa[opcode], index, 0)).collect();
        operands[0] = Operand::Reg(wanted);
        let mut encoded = Encoded::default();
        if encode(isa, opcode, &operands, &mut encoded).is_ok() && encoded.bytes.len() == 4 {
            return Instance { opcode, operands, encoded, producers: Vec::new() };
        }
    }
}

/// Takes an instance's producers out of the packet that an assembler has made.
fn without_producers(isa: &Isa, instance: &Instance, bytes: &mut Vec<u8>, fixups: &mut [(u32, u32, i64)]) {
    for Instance { encoded, .. } in &instance.producers {
        let format = isa.packet.as_ref().unwrap();
        let is_it = |word: &[u8]| (format.word(word) ^ format.word(&encoded.bytes)) & !format.field == 0;
        let Some(word) = bytes.chunks(4).position(is_it) else { return };
        bytes.drain(4 * word..4 * word + 4);
        fixups.iter_mut().filter(|fixup| fixup.0 as usize > 4 * word).for_each(|fixup| fixup.0 -= 4);
        format.seal(&mut bytes[..instance.encoded.bytes.len()], std::iter::empty());
    }
}

/// A vector instruction reads at most two scalars, and a shift of 64 bits only one.
fn fits_constant_bus(isa: &Isa, opcode: Opcode, operands: &[Operand]) -> bool {
    let is_scalar = |&index: &usize| match (isa[opcode].operands[index].kind, operands[index]) {
        (_, Operand::Reg(it)) => isa.registers[it.reg.as_physical().unwrap()].bank() == Bank::Scalar,
        (OperandKind::Register { class, ty, .. }, Operand::Immediate(value)) => {
            isa.constant_code(class, ty, value).unwrap().1.is_some()
        }
        _ => false,
    };
    let most = if isa.instruction_name(opcode).ends_with("64") { 1 } else { 2 };
    isa.lanes == 0
        || !isa.instruction_name(opcode).starts_with("v_")
        || isa[opcode].inputs().filter(is_scalar).count() <= most
}

/// Whether the halves of a dual-issue instruction read their sources from different banks.
fn suits_dual_issue(isa: &Isa, opcode: Opcode, operands: &[Operand]) -> bool {
    let bank = |operand: &Operand| {
        let register = &isa.registers[operand.as_reg()?.reg.as_physical()?];
        (register.bank() == Bank::Vector).then_some(register.number % 4)
    };
    let second = isa[opcode].results().nth(1).filter(|_| isa.instruction_name(opcode).starts_with("v_dual_"));
    let Some((first, second)) = second.map(|second| operands.split_at(second)) else { return true };
    first.iter().zip(second).skip(1).all(|(own, other)| bank(own).is_none() || bank(own) != bank(other))
}

fn instances(isa: &Isa) -> Vec<Instance> {
    let mut generator = Generator { isa, rng: Rng::with_seed(1) };
    let mut instances = Vec::new();
    for opcode in isa.instructions.keys().filter(|&opcode| isa[opcode].stands_alone()) {
        let description = &isa[opcode];
        let variety = description.operands.iter().map(|operand| match operand.kind {
            OperandKind::Address(kind) => 2 * isa.address_kinds[kind].forms.len(),
            OperandKind::Condition => 2 * isa.conditions.len(),
            _ if isa.lanes != 0 => 4 * description.encodings.len(),
            _ => 12 * description.encodings.len(),
        });
        for round in 0..variety.max().unwrap_or(1).max(1) {
            // Guards may refuse some operands, such as a field that ends beyond its register.
            let mut attempts = (0..1000).filter_map(|_| {
                let indices = 0..description.operands.len();
                let operands: Vec<_> = indices.map(|index| generator.operand(description, index, round)).collect();
                let mut encoded = Encoded::default();
                let mut held = operands.clone();
                description
                    .packing
                    .counted
                    .into_iter()
                    .for_each(|index| held[usize::from(index)] = Operand::Immediate(1));
                let is_valid = are_apart(isa, description, &operands)
                    && fits_constant_bus(isa, opcode, &operands)
                    && suits_dual_issue(isa, opcode, &operands)
                    && encode(isa, opcode, &held, &mut encoded).is_ok();
                let new = operands.iter().enumerate().filter(|(index, _)| description.packing.new >> index & 1 != 0);
                let producers = new.map(|(_, operand)| producer(&mut generator, *operand.as_reg().unwrap())).collect();
                is_valid.then_some(Instance { opcode, operands, encoded, producers })
            });
            let instance = attempts.next().unwrap_or_else(|| panic!("no {}", isa.instruction_name(opcode)));
            assert!(instance.encoded.bytes.len() < SLOT);
            instances.push(instance);
        }
    }
    instances
}

/// Spells a label as a distance from the instance's own.
struct Spelling(String);

impl Names for Spelling {
    fn write_anchor(&self, _: Anchor, text: &mut Vec<u8>) {
        text.extend(b"symbol");
    }

    fn write_block(&self, _: Block, text: &mut Vec<u8>) {
        text.extend(self.0.as_bytes());
    }
}

fn print(isa: &Isa, dialect: usize, number: usize, instance: &Instance) -> String {
    let mut operands = instance.operands.clone();
    let (mut names, mut text) = (Spelling(String::new()), Vec::new());
    for (operand, declared) in operands.iter_mut().zip(&isa[instance.opcode].operands) {
        if let (Operand::Immediate(distance), OperandKind::Label) = (*operand, declared.kind) {
            let length = if isa.relative_to_end { instance.encoded.bytes.len() as i64 } else { 0 };
            // Some assemblers choose a short branch only for a bare label.
            names.0 = format!(".Lto{number}");
            text = format!(".set {}, .L{number}{:+}\n", names.0, distance + length).into_bytes();
            *operand = Operand::Block(Block(0));
        }
    }
    Printer { isa, dialect, names: &names }.print(instance.opcode, &operands, &mut text).unwrap();
    let text = String::from_utf8(text).unwrap();
    let producers: String = instance.producers.iter().map(|it| print(isa, dialect, number, it) + "; ").collect();
    if producers.is_empty() { text } else { format!("{{ {producers}{text} }}") }
}

fn assemble(target: &Target, assembly: &[u8]) -> Vec<u8> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(assembly).unwrap();
    let triple = format!("-triple={}-linux-gnu", target.architectures[0]);
    let isa = (target.isa)();
    let features: Vec<_> =
        isa.features.iter().filter(|_| isa.lanes == 0).map(|feature| format!("+{}", feature.name)).collect();
    let features = format!("-mattr={}", features.join(","));
    let mut command = Command::new("llvm-mc-22");
    // Otherwise it joins some instructions of a packet into one word.
    command.args(isa.packet.iter().flat_map(|_| ["-mno-pairing", "-mno-compound"]));
    command.args((isa.lanes != 0).then(|| format!("-mcpu={}", target.default_cpu)));
    let output = command.args([&triple, &features, "-filetype=obj", "-o", "-"]).arg(file.path()).output();
    let output = output.expect("llvm-mc-22 must be installed");
    assert!(output.status.success(), "llvm-mc refuses our text:\n{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// An assembler picks among these by the instruction, to say what a linker may rewrite.
fn without_hint(isa: &Isa, elf_type: u32) -> u32 {
    match (isa.elf_machine, elf_type) {
        (elf::EM_X86_64, elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX) => elf::R_X86_64_GOTPCREL,
        (elf::EM_SPARC | elf::EM_SPARCV9, elf::R_SPARC_WPLT30) => elf::R_SPARC_WDISP30,
        _ => elf_type,
    }
}

/// One line for each instruction that has an instance which differs.
fn differences(isa: &Isa, dialect: usize, instances: &[Instance], assemble: impl Fn(&[u8]) -> Vec<u8>) -> Vec<String> {
    let texts: Vec<_> = instances.iter().enumerate().map(|(n, instance)| print(isa, dialect, n, instance)).collect();
    let mut assembly = Vec::new();
    writeln!(assembly, "{}", isa.dialects[dialect].directive).unwrap();
    // llvm-mc pads the first packet of a section, so the first slot is not looked at.
    writeln!(assembly, "{}\n.balign {SLOT}, {FILLER}", if isa.packet.is_some() { "nop" } else { ".4byte 0" }).unwrap();
    for (number, text) in texts.iter().enumerate() {
        writeln!(assembly, ".L{number}: {text}\n.balign {SLOT}, {FILLER}").unwrap();
    }
    if isa.elf_machine == elf::EM_RISCV {
        // What `%pcrel_lo` names must be an `auipc`.
        writeln!(assembly, ".section .text.far, \"ax\"\n.globl symbol\nsymbol: auipc a0, %pcrel_hi(other)").unwrap();
    }
    let object = assemble(&assembly);
    let object = object::File::parse(&*object).unwrap();
    let section = object.section_by_name(".text").unwrap();
    let mut relocations = vec![Vec::new(); instances.len()];
    for (offset, relocation) in section.relocations() {
        let RelocationFlags::Elf { r_type } = relocation.flags() else { unreachable!() };
        relocations[offset as usize / SLOT - 1].push((
            offset as u32 % SLOT as u32,
            without_hint(isa, r_type),
            relocation.addend(),
        ));
    }

    let slots: Vec<_> = section.data().unwrap().chunks(SLOT).skip(1).collect();
    assert_eq!(slots.len(), instances.len());
    let mut differences = BTreeMap::new();
    for (((instance, text), theirs), mut their_fixups) in instances.iter().zip(&texts).zip(slots).zip(relocations) {
        let (ours, mut theirs) = (&instance.encoded.bytes[..], theirs.to_vec());
        without_producers(isa, instance, &mut theirs, &mut their_fixups);
        let length = theirs.iter().rposition(|&byte| byte != FILLER).map_or(0, |last| last + 1);
        let theirs = &theirs[..length.max(ours.len())];
        let fixups = instance.encoded.fixups.iter();
        let fixups: Vec<_> = fixups
            .flat_map(|it| {
                let relocation = &isa.relocations[it.relocation];
                let second = relocation.second.map(|(elf_type, further)| (it.offset + u32::from(further), elf_type, 0));
                [(it.offset, without_hint(isa, relocation.elf_type), it.addend)].into_iter().chain(second)
            })
            .collect();
        if (ours, &fixups) != (theirs, &their_fixups) {
            let name = isa.instruction_name(instance.opcode);
            differences.entry(instance.opcode).or_insert_with(|| {
                format!("{name}: `{text}` is {ours:02x?} {fixups:?}, but assembles to {theirs:02x?} {their_fixups:?}")
            });
        }
    }
    differences.into_values().collect()
}

#[test]
fn bytes_are_what_llvm_mc_makes_of_the_text() {
    let check = |target: &Target| {
        let isa = (target.isa)();
        let instances = instances(&isa);
        assert!(!instances.is_empty());
        let found: Vec<_> = (0..isa.dialects.len())
            .flat_map(|n| differences(&isa, n, &instances, |text| assemble(target, text)))
            .collect();
        assert!(found.is_empty(), "{} instructions differ:\n{}", found.len(), found.join("\n"));
    };
    std::thread::scope(|scope| TARGETS.into_iter().for_each(|target| drop(scope.spawn(move || check(target)))));
}

#[test]
fn instances_go_round_through_assembler_and_decoder() {
    for target in TARGETS {
        let isa = (target.isa)();
        // Some of each instruction, at a step that comes to every form of address in turn.
        let (mut instances, mut last, mut count) = (instances(&isa), Opcode::NONE, 0);
        instances.retain(|instance| {
            count += 1;
            std::mem::replace(&mut last, instance.opcode) != instance.opcode || count % 11 == 0
        });
        let own = |text: &[u8]| {
            tenonc_emit::assemble(&isa, &target.platform_for(&isa, !0), 0, "instances", text)
                .unwrap_or_else(|error| panic!("{error}"))
        };
        let mut found: Vec<_> = (0..isa.dialects.len()).flat_map(|n| differences(&isa, n, &instances, own)).collect();

        let decoder = Decoder::new(&isa);
        let is_decodable =
            |it: &&Instance| it.encoded.fixups.is_empty() && isa[it.opcode].reading != tenonc_isa::Reading::Alias;
        for Instance { opcode, encoded, .. } in instances.iter().filter(is_decodable) {
            let mut again = Encoded::default();
            while let Some(decoded) = encoded.bytes.get(again.bytes.len()..).and_then(|rest| decoder.decode(rest)) {
                encode(&isa, decoded.opcode, &decoded.operands, &mut again).unwrap();
            }
            if again.bytes != encoded.bytes {
                let name = isa.instruction_name(*opcode);
                found
                    .push(format!("{name}: {:02x?} is decoded as what encodes to {:02x?}", encoded.bytes, again.bytes));
            }
        }
        assert!(found.is_empty(), "{} instances differ:\n{}", found.len(), found.join("\n"));
    }
}
