//! A calling convention, stack frames and objects that need nothing but a description.

mod calls;
mod essentials;
mod frames;

use tenonc_codegen::calls::{Conventions, Duty, Letter, Names};
use tenonc_codegen::legalize::Passing;
use tenonc_emit::{Platform, UnwindFacts};
use tenonc_ir::{Error, Result, Type};
use tenonc_isa::{Class, Isa, Moves, Opcode, PhysReg, UnitSet};

pub use self::essentials::missing_essentials;
use crate::{Hooks, Target};

/// The target of a description that has no Rust. Its own tables are empty: all of it comes from extensions.
pub fn target(isa: &Isa) -> Target {
    let number = |list: &str| isa.registers[*isa.register_list(list)?.first()?].dwarf_number;
    let (link, word) = (number("c.link_register"), isa.pointer.bytes() as i32);
    let is_pushed = isa.register_list("c.link_register").is_none();
    let beyond_all = isa.registers.values().iter().filter_map(|it| it.dwarf_number).max().map_or(0, |last| last + 1);
    let has_distances = isa.relocations.values().iter().any(|it| it.is_relative && it.data_size == Some(4));
    let unwind = UnwindFacts {
        stack_pointer: number("c.stack_pointer").unwrap_or(0),
        cfa_offset: if is_pushed { word } else { 0 },
        return_address: link.unwrap_or(beyond_all),
        return_address_offset: is_pushed.then_some(-word),
        data_align: -1,
        section_type: u32::from(has_distances && number("c.stack_pointer").is_some()),
    };
    let align = isa.nops.iter().map(|nop| 1 << nop.len().trailing_zeros()).min().unwrap_or(1);
    let platform = Platform {
        function_align: align,
        instruction_align: align,
        unwind,
        marking: None,
        ..crate::riscv::RISCV32.platform
    };
    Target {
        architectures: &[],
        other_abis: &[],
        data_layout: "",
        default_cpu: "generic",
        platform,
        signal_context: None,
        isa: || tenonc_isa::Compiler::default().finish(),
        hooks,
    }
}

fn hooks(isa: &Isa) -> Result<Box<dyn Hooks>> {
    match missing_essentials(isa).into_iter().next() {
        Some(first) => Err(Error::new(first).with_help("`tenonc check` lists all that the target lacks")),
        None => Ok(Box::new(Described::new(isa, Vec::new())?)),
    }
}

/// The registers that carry values in one direction.
struct Carriers {
    general: Vec<PhysReg>,
    floats: Vec<PhysReg>,
    /// The types that the registers of each list hold.
    general_types: Vec<Type>,
    float_types: Vec<Type>,
}

pub struct Described {
    conventions: Conventions,
    word: Type,
    arguments: Carriers,
    results: Carriers,
    static_chain: Option<PhysReg>,
    /// The bytes that a call pushes: none if it has a link register.
    pushed: i32,
    /// The allocator then does not ask for it to be saved.
    is_link_reserved: bool,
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
            let general = names.list(&format!("c.{role}"))?.to_vec();
            let [general_types, float_types] = [&general, &floats].map(|list| {
                let holds = |class: &&Class| list.first().is_some_and(|first| class.registers.contains(first));
                isa.classes.values().iter().filter(holds).flat_map(|class| class.types.clone()).collect()
            });
            Ok(Carriers { general, floats, general_types, float_types })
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
        let link_register = conventions.link_register;
        let record: Vec<_> = link_register.into_iter().chain([conventions.frame_pointer]).collect();
        let saved = isa.register_list("c.preserved").unwrap_or_default().iter().chain(&record);
        let savers = saved.map(|&register| {
            let class = isa.classes.values().iter().find(|class| class.registers.contains(&register));
            let most = match isa.registers[register].units.overlaps(float_units) {
                true => float_bytes,
                false if Some(register) == link_register || isa.registers[register].is_reserved => word,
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
            pushed: if link_register.is_some() { 0 } else { word as i32 },
            is_link_reserved: link_register.is_some_and(|link| isa.registers[link].is_reserved),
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
