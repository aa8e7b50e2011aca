//! Puts the places that one bank's roots have been given into the code. A value that lives in memory visits the spill
//! area for each instruction that needs it.

use smallvec::SmallVec;
use tenonc_ir::{Error, Result, Type};
use tenonc_isa::{Bank, Isa, Opcode};
use tenonc_mir::{Address, Constraint, Function, Inst, Operand, Reg, RegOperand, Role, VReg};

use super::allocate::{MEMORY, RegisterFile};
use super::words::Parts;

fn memory(place: u16) -> Operand {
    Operand::Address(Address::based(Reg::NONE, (place - MEMORY).into()))
}

pub(super) fn rewrite(
    isa: &Isa,
    file: &RegisterFile,
    (bank, parts): (Bank, &Parts),
    place_of: &dyn Fn(VReg) -> Option<u16>,
    area: std::ops::Range<u16>,
    function: &mut Function,
) -> Result<()> {
    let class = isa.bank_class(bank, 1).unwrap_or_default();
    let word = |number: u16, role| {
        Operand::Reg(RegOperand {
            reg: file.get(number, 1).into(),
            ty: Type::I32,
            class,
            role,
            constraint: Constraint::Any,
        })
    };
    for block in function.blocks.keys() {
        let mut insts = Vec::new();
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let own = |operand: &Operand| {
                let part = parts.of(operand).filter(|part| part.bank == bank)?;
                Some((part, place_of(part.root)? + u16::from(part.first)))
            };
            let found: SmallVec<[_; 6]> = function.operands(&inst).iter().map(own).collect();
            match (inst.opcode, &found[..]) {
                (Opcode::UNDEFINED, [Some(_)]) => continue,
                (Opcode::ENTRY, _) if bank == Bank::Vector => continue,
                (Opcode::COPY, &[Some((_, to)), Some((part, from))])
                    if part.modifiers.is_empty() && (to.min(from) < MEMORY || to == from) =>
                {
                    let operands = [(to, Role::Def), (from, Role::Use)]
                        .map(|(place, role)| if place < MEMORY { word(place, role) } else { memory(place) });
                    insts.extend(
                        (to != from)
                            .then(|| Inst { origin: inst.origin, ..function.create_pseudo(Opcode::COPY, &operands) }),
                    );
                    continue;
                }
                _ => {}
            }
            let (mut visitors, mut next, mut stores) = (SmallVec::<[(u16, u8, u16); 4]>::new(), area.start, Vec::new());
            for (position, (part, mut place)) in
                inst.operands.range().zip(found).filter_map(|(position, found)| Some((position, found?)))
            {
                let Operand::Reg(mut operand) = function.operands[position] else { continue };
                if place >= MEMORY {
                    let known = visitors.iter().find(|it| (it.0, it.1) == (place, part.words)).map(|it| it.2);
                    let is_tied = matches!(operand.constraint, Constraint::Tied(_));
                    let register = known.filter(|_| is_tied).unwrap_or_else(|| {
                        let start = next.next_multiple_of(file.alignment(bank, part.words.into()));
                        next = start + u16::from(part.words);
                        start
                    });
                    if next > area.end {
                        return Err(Error::new("an instruction has too many operands that are spilled").at(inst.origin));
                    }
                    visitors.push((place, part.words, register));
                    for index in 0..u16::from(part.words) {
                        let (list, operands) = match operand.role {
                            Role::Use => (&mut insts, [word(register + index, Role::Def), memory(place + index)]),
                            _ => (&mut stores, [memory(place + index), word(register + index, Role::Use)]),
                        };
                        list.push(Inst { origin: inst.origin, ..function.create_pseudo(Opcode::COPY, &operands) });
                    }
                    place = register;
                }
                operand.reg = Reg::from(file.get(place, part.words.into())).modified(part.modifiers);
                function.operands[position] = Operand::Reg(operand);
            }
            insts.push(inst);
            insts.extend(stores);
        }
        function.blocks[block].insts = insts;
    }
    Ok(())
}
