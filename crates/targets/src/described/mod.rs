//! A calling convention and stack frames that need nothing but the description's `convention c`.

mod calls;
mod frames;

use tenonc_codegen::calls::{Conventions, Duty, Letter, Names};
use tenonc_codegen::legalize::Passing;
use tenonc_ir::{Error, Result, Type};
use tenonc_isa::{Isa, Moves, Opcode, PhysReg, UnitSet};

/// The registers that carry values in one direction.
struct Carriers {
    general: Vec<PhysReg>,
    floats: Vec<PhysReg>,
}

pub struct Described {
    conventions: Conventions,
    word: Type,
    arguments: Carriers,
    results: Carriers,
    static_chain: Option<PhysReg>,
    link_register: PhysReg,
    scratch: PhysReg,
    base_pointer_units: UnitSet,
    /// For each register that a function may have to save, the instructions that do it.
    savers: Vec<(PhysReg, Moves)>,
    /// A frame of up to so many bytes is made in one step.
    small_frame: u32,
    trap: Opcode,
    /// Gives what `__tls_get_addr` takes.
    tls_argument: Option<Opcode>,
    /// Lowers the stack pointer to `scratch`, and touches each page on the way.
    probe_stack: Option<Opcode>,
    letters: Vec<(&'static str, Letter)>,
}

impl Described {
    /// `letters` are the target's own for inline assembly.
    pub fn new(isa: &Isa, letters: Vec<(&'static str, Letter)>) -> Result<Self> {
        let (names, word) = (Names(isa), isa.pointer.bytes());
        let carriers = |role: &str| -> Result<_> {
            let floats = isa.register_list(&format!("c.float_{role}")).unwrap_or_default().to_vec();
            Ok(Carriers { general: names.list(&format!("c.{role}"))?.to_vec(), floats })
        };
        let (arguments, results) = (carriers("arguments")?, carriers("results")?);
        let class_units = |ty| isa.class_of(ty).map_or(UnitSet::EMPTY, |class| isa.classes[class].allocatable);
        let float_units = class_units(Type::F32) & !class_units(isa.pointer);
        let float_bytes = isa.convention_number("c.float_bytes").unwrap_or(8);
        // Where floats have no registers of their own, they travel as they are.
        let limit = |carriers: &Carriers| if float_units.is_empty() { u32::MAX } else { carriers.floats.len() as u32 };
        let stack_align = isa.convention_number("c.stack_align").unwrap_or(2 * word).next_power_of_two();
        let plain = Conventions::described(isa, "add.address")?;
        let conventions = Conventions {
            stack_align,
            partly_preserved: (plain.preserved & float_units, float_bytes),
            register_save_area: (word * arguments.general.len() as u32, word),
            saves_below_arguments: true,
            extends_fully: true,
            passing: Some(Passing {
                float_arguments: limit(&arguments),
                float_results: limit(&results),
                float_bytes,
                direct_bytes: 2 * word,
                ..Passing::default()
            }),
            ..plain
        };
        let link_register = names.list("c.link_register")?[0];
        let record = [link_register, conventions.frame_pointer];
        let saved = isa.register_list("c.preserved").unwrap_or_default().iter().chain(&record);
        let savers = saved.map(|&register| {
            let class = isa.classes.values().iter().find(|class| class.registers.contains(&register));
            let most = match isa.registers[register].units.overlaps(float_units) {
                true => float_bytes,
                false if register == link_register => word,
                false => u32::MAX,
            };
            let moves = class.and_then(|class| class.moves.iter().rfind(|moves| moves.bytes <= most));
            let missing =
                || Error::new(format!("no instructions copy, store and load `{}`", isa.registers[register].name));
            Ok((register, *moves.ok_or_else(missing)?))
        });
        Ok(Self {
            conventions,
            word: isa.pointer,
            arguments,
            results,
            static_chain: names.list("c.static_chain").ok().map(|list| list[0]),
            link_register,
            scratch: names.list("c.scratch")?[0],
            base_pointer_units: names.units("c.base_pointer"),
            savers: savers.collect::<Result<_>>()?,
            small_frame: isa.convention_number("c.small_frame").unwrap_or(128),
            trap: names.doing(Duty::Trap, "trap")?,
            tls_argument: isa.find_instruction("tls_argument"),
            probe_stack: isa.find_instruction("probe_stack"),
            letters,
        })
    }
}
