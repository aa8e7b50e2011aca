//! Runs instances of every instruction on the machine or under QEMU, and compares registers, flags and memory with what
//! the description says. `TENON_ROUNDS` asks for more instances of each.

mod harness;
mod instances;
mod record;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use tenonc_ir::Op;
use tenonc_isa::{Effects, Isa, NodeKind, Opcode, Semantics, Summary};

use harness::{HARNESSES, Harness, Program};
use instances::Instance;
use record::{Layout, Record};

const STATES_PER_INSTANCE: usize = 3;

struct Trial<'a> {
    instance: &'a Instance,
    before: Record,
    /// By each clause: with the bits that it leaves open clear, and with them set.
    predictions: Vec<(&'static str, [Record; 2])>,
}

#[derive(Default)]
struct Findings {
    trials: usize,
    compared: BTreeSet<Opcode>,
    differences: BTreeMap<Opcode, String>,
}

/// The clauses that claim to say all that an instruction does.
fn clauses(isa: &Isa, opcode: Opcode) -> Vec<(&'static str, &Semantics)> {
    let (does, runs) = (&isa.semantics[opcode], isa.exact_semantics(opcode));
    let is_complete = !does.nodes.is_empty() && (does == runs || !isa[opcode].effects.contains(Effects::ANY_MEMORY));
    let all = [is_complete.then_some(("does", does)), (does != runs).then_some(("runs", runs))];
    all.into_iter().flatten().filter(|clause| !clause.1.is_opaque()).collect()
}

fn compare(harness: &Harness, isa: &Isa, opcodes: &[Opcode]) -> Findings {
    let rounds = std::env::var("TENON_ROUNDS").map_or(3, |rounds| rounds.parse().unwrap());
    let (layout, mut rng, mut findings) = (Layout::new(harness, isa), Rng::with_seed(1), Findings::default());
    let all = opcodes.iter().flat_map(|&opcode| std::iter::repeat_n(opcode, rounds));
    let instances: Vec<Instance> = all.filter_map(|opcode| Instance::random(&layout, opcode, &mut rng)).collect();
    let (program, background) = (Program::link(harness, &instances), layout.background(&mut rng));
    let mut trials = Vec::new();
    for (position, instance) in instances.iter().enumerate() {
        let (place, clauses) = (program.place(position), clauses(isa, instance.opcode));
        let attempts = (0..4 * STATES_PER_INSTANCE).filter_map(|_| {
            let before = instance.random_state(&layout, place, background.clone(), &mut rng);
            let predict = |semantics, open| layout.predict(instance, semantics, place, &before, open);
            let both = |&(name, semantics)| Some((name, [predict(semantics, 0)?, predict(semantics, u128::MAX)?]));
            // `runs` has the last word on whether it traps.
            let mut predictions = vec![both(clauses.last()?)?];
            predictions.extend(clauses[..clauses.len() - 1].iter().filter_map(both));
            Some(Trial { instance, before, predictions })
        });
        trials.extend(attempts.take(STATES_PER_INSTANCE));
    }

    let mut rest = &trials[..];
    while !rest.is_empty() {
        let (outcomes, status) = program.run(rest.iter().map(|trial| &trial.before));
        for (Trial { instance, before, predictions }, after) in rest.iter().zip(&outcomes) {
            findings.trials += 1;
            findings.compared.insert(instance.opcode);
            for (clause, predicted) in predictions {
                if let Some(difference) = layout.difference(predicted, after) {
                    let describe = || format!("{}: `{clause}` {difference}", instance.describe(&layout, before));
                    findings.differences.entry(instance.opcode).or_insert_with(describe);
                }
            }
        }
        rest = &rest[outcomes.len()..];
        let Some(Trial { instance, before, .. }) = rest.first() else { break };
        // This processor may lack a feature.
        if !(status.to_string().contains("SIGILL") && isa[instance.opcode].features != 0) {
            findings.differences.insert(instance.opcode, format!("{}: {status}", instance.describe(&layout, before)));
        }
        rest = &rest[rest.iter().take_while(|trial| trial.instance.opcode == instance.opcode).count()..];
    }
    findings
}

#[test]
fn the_machine_does_what_descriptions_say() {
    let mut differences = Vec::new();
    for harness in HARNESSES.iter().filter(|it| std::env::var("TENON_TARGET").ok().is_none_or(|name| name == it.name)) {
        let isa = (tenonc_targets::find(harness.name).unwrap().isa)();
        let family = |opcode| isa.instruction_name(opcode).split(['.', '<']).next().unwrap();
        let all: Vec<Opcode> = isa.instructions.keys().filter(|&opcode| isa[opcode].stands_alone()).collect();
        let is_exempt = |opcode| harness.exempt.iter().any(|start| isa.instruction_name(opcode).starts_with(start));
        let needs_packet = |opcode: Opcode| {
            isa[opcode].packing.new != 0 || isa[opcode].packing.is_half || isa[opcode].packing.mark.is_some()
        };
        let can_run =
            |opcode: &Opcode| !needs_packet(*opcode) && !clauses(&isa, *opcode).is_empty() && !is_exempt(*opcode);
        let findings = compare(harness, &isa, &all.iter().copied().filter(can_run).collect::<Vec<_>>());
        let others: BTreeSet<_> =
            all.iter().filter(|it| !findings.compared.contains(it)).map(|&it| family(it)).collect();
        let (compared, trials) = (findings.compared.len(), findings.trials);
        println!(
            "{}: {compared} of {} instructions in {trials} trials; not all of {others:?}",
            harness.name,
            all.len()
        );
        assert!(2 * compared > all.len());
        differences.extend(findings.differences.into_values().map(|line| format!("{}: {line}", harness.name)));
    }
    assert!(differences.is_empty(), "{} instructions differ:\n{}", differences.len(), differences.join("\n"));
}

#[test]
fn a_wrong_description_is_found() {
    for harness in HARNESSES {
        let mut isa = (tenonc_targets::find(harness.name).unwrap().isa)();
        let add = isa.instructions.keys().find(|&opcode| matches!(isa[opcode].summary, Summary::Add(..))).unwrap();
        for node in isa.semantics[add].nodes.iter_mut().filter(|node| node.kind == NodeKind::Op(Op::Add, 0)) {
            node.kind = NodeKind::Op(Op::Xor, 0);
        }
        let findings = compare(harness, &isa, &[add; 4]);
        assert!(findings.differences[&add].contains("`does` gives"), "{}", findings.differences[&add]);
    }
}
