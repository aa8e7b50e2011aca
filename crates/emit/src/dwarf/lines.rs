//! The table of files and lines.

use gimli::write::{FileId, FileInfo, LineProgram, LineString, LineStringTable};
use gimli::{Encoding, LineEncoding};
use tenonc_ir::debug::{Key, Node};

use super::Unit;
use super::functions::Function;
use crate::Context;

const UNNAMED: &[u8] = b"<unknown>";

pub(super) fn program(
    context: &Context<'_>,
    encoding: Encoding,
    unit: Node<'_>,
    strings: &mut LineStringTable,
) -> LineProgram {
    let minimum_instruction_length = context.platform.instruction_align as u8;
    let lines = LineEncoding { minimum_instruction_length, ..LineEncoding::default() };
    let mut text = |key, absent| {
        LineString::new(unit.node(Key::File).and_then(|file| file.text(key)).unwrap_or(absent), encoding, strings)
    };
    LineProgram::new(encoding, lines, text(Key::Directory, b"."), None, text(Key::Name, UNNAMED), None::<FileInfo>)
}

impl<'a> Unit<'a, '_> {
    /// The file of a scope or a declaration.
    pub(super) fn file(&mut self, node: Node<'a>) -> Option<FileId> {
        let (file, encoding, program) = (node.node(Key::File)?, self.unit.encoding(), &mut self.unit.line_program);
        Some(*self.files.entry(file).or_insert_with(|| {
            let mut text = |text| LineString::new(text, encoding, self.line_strings);
            let directory = file.text(Key::Directory).map(|directory| program.add_directory(text(directory)));
            let directory = directory.unwrap_or(program.default_directory());
            program.add_file(text(file.text(Key::Name).unwrap_or(UNNAMED)), directory, None)
        }))
    }

    pub(super) fn add_lines(&mut self, function: &Function<'a>) {
        let Function { map, graph, subprogram, .. } = *function;
        let Some(own_file) = self.file(subprogram) else { return };
        self.unit.line_program.begin_sequence(Some(function.address(0)));
        let mut last = (own_file, subprogram.number_or_zero(Key::ScopeLine));
        let row = self.unit.line_program.row();
        (row.file, row.line) = last;
        self.unit.line_program.generate_row();
        let mut ends_prologue = true;
        for &(offset, location) in &map.rows {
            let file = graph.get(location.scope).and_then(|scope| self.file(scope)).unwrap_or(own_file);
            let (row, line) = (self.unit.line_program.row(), u64::from(location.line));
            (row.address_offset, row.file, row.line, row.column) = (offset.into(), file, line, location.column.into());
            row.prologue_end = line != 0 && std::mem::take(&mut ends_prologue);
            row.is_statement = line != 0 && (std::mem::replace(&mut last, (file, line)) != last || row.prologue_end);
            self.unit.line_program.generate_row();
        }
        self.unit.line_program.end_sequence(function.size().into());
    }
}
