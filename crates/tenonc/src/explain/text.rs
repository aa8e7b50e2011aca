//! A report as plain text.

use std::fmt::{self, Display, Formatter};

use super::report::{Access, Function, Instruction, Report, Statement, Value};

/// Comments on machine instructions start in this column, if the instruction leaves room.
const CODE_WIDTH: usize = 40;

pub fn listing(report: &Report) -> impl Display {
    fmt::from_fn(|f| {
        report.functions.iter().try_for_each(|function| {
            writeln!(f, "function @{}", function.name)?;
            write_statements(f, function)?;
            write_values(f, function)?;
            write_code(f, function)?;
            writeln!(f)
        })
    })
}

fn write_statements(f: &mut Formatter<'_>, function: &Function) -> fmt::Result {
    let mut remarks: Vec<_> = function.remarks.iter().collect();
    remarks.sort_by_key(|remark| remark.ir);
    let mut remarks = remarks.into_iter().peekable();
    let mut write_remarks = |f: &mut Formatter<'_>, position: Option<usize>| {
        std::iter::from_fn(|| remarks.next_if(|remark| remark.ir == position))
            .try_for_each(|remark| writeln!(f, "          remark from {}: {}", remark.pass, remark.text))
    };
    write_remarks(f, None)?;
    for (position, statement) in function.ir.iter().enumerate() {
        if position > 0 && function.ir[position - 1].block != statement.block {
            writeln!(f, "      {}:", statement.block)?;
        }
        write_statement(f, statement)?;
        for (instruction, times) in runs(function, &statement.code) {
            let rule = instruction.rule.as_ref().map(|rule| format!("{} ({}:{})", rule.name, rule.file, rule.line));
            write_instruction(
                f,
                "          ",
                &instruction.text,
                &(rule.unwrap_or_else(|| instruction.name.clone()) + &times),
            )?;
            instruction.accesses.iter().try_for_each(|own| writeln!(f, "            {}", access(function, own)))?;
        }
        for (instruction, times) in runs(function, &statement.folded_into) {
            writeln!(f, "          part of `{}`{times}", instruction.text)?;
        }
        write_remarks(f, Some(position))?;
    }
    Ok(())
}

/// The instructions at `positions`. One that is repeated comes once, with a note of how often.
fn runs<'a>(function: &'a Function, positions: &'a [usize]) -> impl Iterator<Item = (&'a Instruction, String)> {
    positions.chunk_by(|&a, &b| function.code[a].text == function.code[b].text).map(|run| {
        (&function.code[run[0]], if run.len() == 1 { String::new() } else { format!(", {} times", run.len()) })
    })
}

fn write_statement(f: &mut Formatter<'_>, statement: &Statement) -> fmt::Result {
    let line = statement.line.map(|line| line.to_string()).unwrap_or_default();
    writeln!(f, "{line:>6}  {}", statement.text.replace('\n', "\n            "))
}

fn write_instruction(f: &mut Formatter<'_>, indent: &str, text: &str, comment: &str) -> fmt::Result {
    writeln!(f, "{indent}{text:CODE_WIDTH$} ; {comment}")
}

fn access(function: &Function, access: &Access) -> impl Display {
    fmt::from_fn(move |f| {
        write!(f, "{} {} byte{}", access.direction, access.bytes, plural(access.bytes as usize))?;
        access.address.iter().try_for_each(|address| write!(f, " at {}", address.text))?;
        access.object.iter().try_for_each(|object| write!(f, ", in {object}"))?;
        write!(f, ", align {}", access.align)?;
        let words = [access.volatile.then_some("volatile"), access.invariant.then_some("invariant"), access.ordering];
        words.iter().flatten().try_for_each(|word| write!(f, ", {word}"))?;
        if access.address_space != 0 {
            write!(f, ", address space {}", access.address_space)?;
        }
        access.ir.and_then(|position| function.ir[position].line).map_or(Ok(()), |line| write!(f, ", for line {line}"))
    })
}

fn write_values(f: &mut Formatter<'_>, function: &Function) -> fmt::Result {
    if !function.values.is_empty() {
        writeln!(f, "\n  values:")?;
    }
    for value in &function.values {
        writeln!(f, "    {}: {}{}", value.name, value.ty, whereabouts(value))?;
    }
    let mut pointers = function.values.iter().filter(|value| !value.addresses.is_empty()).peekable();
    if pointers.peek().is_some() {
        writeln!(f, "\n  pointers:")?;
    }
    pointers.try_for_each(|pointer| {
        let addresses: Vec<_> = pointer.addresses.iter().map(|address| address.text.as_str()).collect();
        writeln!(f, "    {} -> {}", pointer.name, addresses.join(", "))
    })
}

fn whereabouts(value: &Value) -> String {
    let slots = value.slots.iter().map(|slot| format!("{} bytes at {}", slot.bytes, slot.address.text));
    let flags = value.flags.then(|| "the flags".to_owned());
    let places: Vec<_> = value.registers.iter().cloned().chain(slots).chain(flags).collect();
    if places.is_empty() { ", needs no register".to_owned() } else { format!(" in {}", places.join(", ")) }
}

fn write_code(f: &mut Formatter<'_>, function: &Function) -> fmt::Result {
    writeln!(f, "\n  code:")?;
    for (number, instruction) in function.code.iter().enumerate() {
        if number == 0 || function.code[number - 1].block != instruction.block {
            writeln!(f, "    {}:", instruction.block)?;
        }
        let comment = match instruction.ir.map(|position| &function.ir[position]) {
            Some(Statement { line: Some(line), .. }) => format!("line {line}"),
            Some(statement) => statement.text.clone(),
            None => instruction.added_by.map_or(instruction.name.clone(), |pass| format!("added by {pass}")),
        };
        let is_outside = |other: usize| function.code.get(other).is_none_or(|other| other.packet != instruction.packet);
        let [opens, closes] =
            [number.wrapping_sub(1), number + 1].map(|other| instruction.packet.is_some() && is_outside(other));
        let text = format!("{}{}", instruction.text, if closes { " }" } else { "" });
        write_instruction(f, if opens { "    { " } else { "      " }, &text, &comment)?;
        // The others' accesses stand under their IR.
        let mut accesses = instruction.accesses.iter().filter(|_| instruction.ir.is_none());
        accesses.try_for_each(|own| writeln!(f, "        {}", access(function, own)))?;
    }
    Ok(())
}

pub fn near_misses(report: &Report) -> impl Display {
    fmt::from_fn(|f| {
        let Some(why_not) = &report.why_not else { return Ok(()) };
        for function in report.functions.iter().filter(|function| !function.near_misses.is_empty()) {
            writeln!(f, "function @{}", function.name)?;
            for miss in &function.near_misses {
                write_statement(f, &function.ir[miss.ir])?;
                miss.reasons.iter().try_for_each(|reason| writeln!(f, "          {reason}"))?;
            }
            writeln!(f)?;
        }
        let misses: usize = report.functions.iter().map(|function| function.near_misses.len()).sum();
        let (name, uses, ending) = (&why_not.name, why_not.uses, if misses == 1 { "" } else { "es" });
        writeln!(f, "`{name}`: {uses} use{}, {misses} near miss{ending}", plural(uses))?;
        why_not.note.iter().try_for_each(|note| writeln!(f, "It is never selected from plain IR: {note}."))
    })
}

pub fn stats(report: &Report) -> impl Display {
    fmt::from_fn(|f| {
        report.stats.iter().try_for_each(|entry| writeln!(f, "{:8}  {}", entry.count, entry.name))?;
        writeln!(f, "{:8}  total", report.stats.iter().map(|entry| entry.count).sum::<usize>())
    })
}

fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}
