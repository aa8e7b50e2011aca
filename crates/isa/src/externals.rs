//! The symbols through which software stands in for an extension's hardware. The trap runtime and expanded code
//! agree on them, so that objects of both kinds can be linked together.

use std::collections::BTreeSet;

use tenonc_ir::{Result, Type, bail};

use crate::{Isa, NodeId, NodeKind, Opcode, OperandKind, StateId};

/// The C function that computes one opaque value.
#[derive(Clone, Debug)]
pub struct OpaqueFunction {
    pub name: String,
    pub opcode: Opcode,
    pub node: NodeId,
    /// As C has them: an address is a `ptr`, and an integer of an odd width is zero-extended.
    pub params: Vec<Type>,
    pub result: Type,
}

#[derive(Clone, Debug, Default)]
pub struct Externals {
    /// The weak thread-local variable of each state, which is of [`Externals::c_type`].
    pub states: Vec<(StateId, String)>,
    pub functions: Vec<OpaqueFunction>,
}

impl Externals {
    /// The symbols for what `isa` has and `base` has not.
    pub fn new(base: &Isa, isa: &Isa) -> Result<Self> {
        let (mut externals, mut names) = (Self::default(), Identifiers::default());
        for (id, state) in isa.states.iter().skip(base.states.len()) {
            externals.states.push((id, names.claim(&format!("tenon_state_{}", state.name))));
        }
        for opcode in isa.instructions.keys().skip(base.instructions.len()) {
            let (semantics, instruction) = (&isa.semantics[opcode], isa.instruction_name(opcode));
            for (id, node) in (0..).map(NodeId).zip(&semantics.nodes).filter(|(_, node)| node.kind == NodeKind::Opaque)
            {
                let passed = |&arg: &NodeId| match semantics.node(arg).kind {
                    NodeKind::Operand(index)
                        if matches!(isa[opcode].operands[usize::from(index)].kind, OperandKind::Address(_)) =>
                    {
                        Type::PTR
                    }
                    _ => Self::c_type(semantics.node(arg).ty),
                };
                let (params, result): (Vec<Type>, _) = (node.args.iter().map(passed).collect(), Self::c_type(node.ty));
                // C compilers disagree about how other vectors are passed.
                let is_odd =
                    |ty: &&Type| ty.is_vector() && (ty.bits() != 128 || !(8..=64).contains(&ty.element_bits()));
                if let Some(ty) = params.iter().chain([&result]).find(is_odd) {
                    bail!("an opaque value of `{instruction}` involves {ty}, but C can only be passed 128-bit vectors");
                }
                let name = names.claim(&format!("tenon_opaque_{instruction}"));
                externals.functions.push(OpaqueFunction { name, opcode, node: id, params, result });
            }
        }
        Ok(externals)
    }

    /// The narrowest type of C's that holds a `ty`.
    pub fn c_type(ty: Type) -> Type {
        if ty.is_int() && ty != Type::I1 { Type::int(ty.bits().next_power_of_two().max(8)) } else { ty }
    }

    pub fn state(&self, state: StateId) -> Option<usize> {
        self.states.iter().position(|entry| entry.0 == state)
    }

    pub fn function(&self, opcode: Opcode, node: NodeId) -> Option<usize> {
        self.functions.iter().position(|function| (function.opcode, function.node) == (opcode, node))
    }
}

/// Makes C identifiers that differ from each other.
#[derive(Clone, Debug, Default)]
pub struct Identifiers(BTreeSet<String>);

impl Identifiers {
    /// Each run of other characters than letters and digits becomes `_`. A name that is taken gets `_2`, `_3`, ...
    pub fn claim(&mut self, text: &str) -> String {
        let words = text.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut stem = words.collect::<Vec<_>>().join("_");
        if !stem.starts_with(|character: char| character.is_ascii_alphabetic()) {
            stem.insert(0, 'x');
        }
        let (mut name, mut count) = (stem.clone(), 1);
        while !self.0.insert(name.clone()) {
            count += 1;
            name = format!("{stem}_{count}");
        }
        name
    }
}
