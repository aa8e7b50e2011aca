//! The entries for what the source declares: types, namespaces, functions and variables.
//!
//! An entry is made, within its scope's, when something first refers to it. Its attributes come later, from a list, so
//! types may refer to one another in chains of any length.

use gimli::write::{AttributeValue, Expression, UnitEntryId};
use gimli::{DwAte, DwTag};
use rustc_hash::FxHashMap;
use tenonc_ir::SymbolId;
use tenonc_ir::debug::{Key, Kind, Node, flag, split_fragment, subprogram_flag};

use super::expressions::Builder;
use super::functions::subprogram_of;
use super::{MAX_DEPTH, Unit};

pub(super) fn variable_tag(variable: Node<'_>) -> DwTag {
    if variable.number_or_zero(Key::Argument) == 0 { gimli::DW_TAG_variable } else { gimli::DW_TAG_formal_parameter }
}

fn tag(node: Node<'_>) -> Option<DwTag> {
    let stated = node.number(Key::Tag).and_then(|tag| u16::try_from(tag).ok()).filter(|&tag| tag != 0).map(DwTag);
    match node.kind() {
        Kind::Subprogram => Some(gimli::DW_TAG_subprogram),
        Kind::Namespace => Some(gimli::DW_TAG_namespace),
        Kind::Global => Some(gimli::DW_TAG_variable),
        Kind::Variable => Some(variable_tag(node)),
        Kind::FunctionType => Some(gimli::DW_TAG_subroutine_type),
        Kind::Subrange => Some(gimli::DW_TAG_subrange_type),
        Kind::Enumerator => Some(gimli::DW_TAG_enumerator),
        Kind::TemplateType => Some(gimli::DW_TAG_template_type_parameter),
        Kind::TemplateValue => stated.or(Some(gimli::DW_TAG_template_value_parameter)),
        Kind::BasicType => stated.or(Some(gimli::DW_TAG_base_type)),
        Kind::DerivedType | Kind::CompositeType | Kind::Import => stated,
        _ => None,
    }
}

fn has_flag(node: Node<'_>, flag: u64) -> bool {
    node.number_or_zero(Key::Flags) & flag != 0
}

/// The type that is under any names and qualifiers.
fn underlying(ty: Node<'_>) -> Node<'_> {
    let is_wrapper = |ty: &Node<'_>| ty.number_or_zero(Key::Size) == 0 || tag(*ty) == Some(gimli::DW_TAG_member);
    let chain = std::iter::successors(Some(ty), |ty| ty.node(Key::Type).filter(|_| is_wrapper(ty)));
    chain.take(MAX_DEPTH as usize).last().unwrap_or(ty)
}

impl<'a> Unit<'a, '_> {
    pub(super) fn entry(&mut self, node: Node<'a>) -> Option<UnitEntryId> {
        self.nested_entry(node, 0)
    }

    fn nested_entry(&mut self, node: Node<'a>, depth: u32) -> Option<UnitEntryId> {
        if let Some(&entry) = self.entries.get(&node) {
            return Some(entry);
        }
        let tag = tag(node)?;
        // A definition stands apart from the class that declares it.
        let scope = node
            .node(Key::Scope)
            .filter(|_| self.is_full && depth < MAX_DEPTH && node.node(Key::Declaration).is_none());
        let scope = scope.and_then(|scope| {
            if let Kind::Block | Kind::BlockFile = scope.kind() { subprogram_of(scope) } else { Some(scope) }
        });
        let parent = scope.and_then(|scope| self.nested_entry(scope, depth + 1)).unwrap_or(self.unit.root());
        let entry = self.add(parent, tag);
        self.entries.insert(node, entry);
        self.pending.push((node, entry));
        if node.kind() == Kind::Subprogram && self.inlined.contains(&node) {
            self.set_number(entry, gimli::DW_AT_inline, Some(gimli::DW_INL_inlined.0.into()));
            self.add_parameters(node, depth);
        } else if node.kind() == Kind::CompositeType && depth < MAX_DEPTH {
            self.add_elements(node, entry, depth);
        }
        Some(entry)
    }

    /// Made at once, since their order matters.
    fn add_parameters(&mut self, subprogram: Node<'a>, depth: u32) {
        let is_parameter = |node: &Node<'_>| node.kind() == Kind::Variable && node.number_or_zero(Key::Argument) != 0;
        let mut parameters: Vec<_> = subprogram.list(Key::Retained).filter(is_parameter).collect();
        parameters.sort_by_key(|parameter| parameter.number_or_zero(Key::Argument));
        for parameter in parameters.into_iter().filter(|_| depth < MAX_DEPTH) {
            self.nested_entry(parameter, depth + 1);
        }
    }

    /// Made at once too. Members can be named from elsewhere, but ranges and enumerators belong to each type anew.
    fn add_elements(&mut self, ty: Node<'a>, entry: UnitEntryId, depth: u32) {
        let is_variant_part = tag(ty) == Some(gimli::DW_TAG_variant_part);
        let discriminant = ty.node(Key::Extra).filter(|_| is_variant_part);
        for element in discriminant.into_iter().chain(ty.list(Key::Elements)) {
            let Some(tag) = tag(element) else { continue };
            if element.kind() == Kind::Subprogram
                || (element.kind() == Kind::CompositeType && tag != gimli::DW_TAG_variant_part)
            {
                self.nested_entry(element, depth + 1);
                continue;
            }
            let mut parent = entry;
            if is_variant_part && Some(element) != discriminant {
                parent = self.add(entry, gimli::DW_TAG_variant);
                let value = element.number(Key::Extra).zip(discriminant);
                value
                    .into_iter()
                    .for_each(|(value, ty)| self.set_constant(parent, gimli::DW_AT_discr_value, value, ty));
            }
            let own = self.add(parent, tag);
            self.pending.push((element, own));
            if *self.entries.entry(element).or_insert(own) == own && tag == gimli::DW_TAG_variant_part {
                self.add_elements(element, own, depth + 1);
            }
            if Some(element) == discriminant {
                self.set(entry, gimli::DW_AT_discr, AttributeValue::UnitRef(own));
            }
        }
    }

    /// Gives `entry` the attributes of `node`.
    pub(super) fn complete(&mut self, node: Node<'a>, entry: UnitEntryId) {
        let declaration = node.node(Key::Declaration).filter(|_| self.is_full);
        self.set_reference(entry, gimli::DW_AT_specification, declaration);
        self.set_text(entry, gimli::DW_AT_name, node.text(Key::Name));
        self.set_text(entry, gimli::DW_AT_linkage_name, node.text(Key::LinkageName));
        if let Some(line) = node.number(Key::Line).filter(|&line| line != 0)
            && let Some(file) = self.file(node)
        {
            self.set(entry, gimli::DW_AT_decl_file, AttributeValue::FileIndex(Some(file)));
            self.set_number(entry, gimli::DW_AT_decl_line, Some(line));
        }
        if !self.is_full {
            return;
        }
        if node.kind() != Kind::Subprogram {
            self.set_reference(entry, gimli::DW_AT_type, node.node(Key::Type));
        }
        self.set_reference(entry, gimli::DW_AT_containing_type, node.node(Key::ContainingType));
        self.set_number(
            entry,
            gimli::DW_AT_alignment,
            node.number(Key::Align).filter(|&bits| bits != 0).map(|bits| bits / 8),
        );
        self.set_flags(node, entry);
        self.add_template_parameters(node.node(Key::TemplateParameters), entry);
        match node.kind() {
            Kind::BasicType | Kind::DerivedType | Kind::CompositeType => self.complete_type(node, entry),
            Kind::FunctionType => self.add_signature(Some(node), entry),
            Kind::Subprogram => self.complete_subprogram(node, entry),
            Kind::Subrange => self.complete_subrange(node, entry),
            Kind::Namespace => {
                self.set_flag(entry, gimli::DW_AT_export_symbols, node.number_or_zero(Key::ExportsSymbols) != 0)
            }
            Kind::Import => self.set_reference(entry, gimli::DW_AT_import, node.node(Key::Entity)),
            Kind::Global => {
                self.set_flag(entry, gimli::DW_AT_external, node.number_or_zero(Key::IsLocal) == 0);
                self.set_flag(entry, gimli::DW_AT_declaration, node.number(Key::IsDefinition) == Some(0));
            }
            Kind::Enumerator | Kind::TemplateValue => {
                node.number(Key::Value)
                    .into_iter()
                    .for_each(|value| self.set_constant(entry, gimli::DW_AT_const_value, value, node));
            }
            _ => {}
        }
    }

    fn set_flags(&mut self, node: Node<'a>, entry: UnitEntryId) {
        for (flag, attribute) in [
            (flag::DECLARATION | flag::STATIC_MEMBER, gimli::DW_AT_declaration),
            (flag::ARTIFICIAL, gimli::DW_AT_artificial),
            (flag::EXPLICIT, gimli::DW_AT_explicit),
            (flag::PROTOTYPED, gimli::DW_AT_prototyped),
            (flag::VECTOR, gimli::DW_AT_GNU_vector),
            (flag::NO_RETURN, gimli::DW_AT_noreturn),
            (flag::ENUM_CLASS, gimli::DW_AT_enum_class),
        ] {
            let applies = match node.kind() {
                Kind::Subprogram => attribute != gimli::DW_AT_declaration,
                // A pointer is marked to say that a parameter of its type is artificial.
                _ => tag(node) != Some(gimli::DW_TAG_pointer_type),
            };
            self.set_flag(entry, attribute, applies && has_flag(node, flag));
        }
        let access = match node.number_or_zero(Key::Flags) & flag::PUBLIC {
            flag::PRIVATE => gimli::DW_ACCESS_private,
            flag::PROTECTED => gimli::DW_ACCESS_protected,
            flag::PUBLIC => gimli::DW_ACCESS_public,
            _ => return,
        };
        self.set(entry, gimli::DW_AT_accessibility, AttributeValue::Accessibility(access));
    }

    /// `owner` says whether `value` is signed, itself or by its type.
    fn set_constant(&mut self, entry: UnitEntryId, attribute: gimli::DwAt, value: u64, owner: Node<'a>) {
        let ty = underlying(owner);
        let is_signed = match owner.kind() {
            Kind::Enumerator => owner.number_or_zero(Key::IsUnsigned) == 0,
            _ => matches!(
                DwAte(ty.number_or_zero(Key::Encoding) as u8),
                gimli::DW_ATE_signed | gimli::DW_ATE_signed_char
            ),
        };
        let spare = ty.number(Key::Size).filter(|bits| (1..64).contains(bits)).map_or(0, |bits| 64 - bits);
        let value = if is_signed {
            AttributeValue::Sdata(value as i64)
        } else {
            AttributeValue::Udata(value << spare >> spare)
        };
        self.set(entry, attribute, value);
    }

    fn complete_type(&mut self, node: Node<'a>, entry: UnitEntryId) {
        let (bits, offset) = (node.number_or_zero(Key::Size), node.number_or_zero(Key::Offset));
        match self.unit.get(entry).tag() {
            _ if has_flag(node, flag::STATIC_MEMBER) => {
                self.set_flag(entry, gimli::DW_AT_external, true);
                node.number(Key::Extra)
                    .into_iter()
                    .for_each(|value| self.set_constant(entry, gimli::DW_AT_const_value, value, node));
            }
            gimli::DW_TAG_member if has_flag(node, flag::BIT_FIELD) => {
                self.set_number(entry, gimli::DW_AT_bit_size, Some(bits));
                self.set_number(entry, gimli::DW_AT_data_bit_offset, Some(offset));
            }
            gimli::DW_TAG_inheritance if has_flag(node, flag::VIRTUAL) => {
                // The base's distance is in the virtual table, `offset` bytes before its start.
                let mut location = Expression::new();
                [gimli::DW_OP_dup, gimli::DW_OP_deref].into_iter().for_each(|op| location.op(op));
                location.op_constu(offset);
                [gimli::DW_OP_minus, gimli::DW_OP_deref, gimli::DW_OP_plus].into_iter().for_each(|op| location.op(op));
                self.set(entry, gimli::DW_AT_data_member_location, AttributeValue::Exprloc(location));
                self.set(entry, gimli::DW_AT_virtuality, AttributeValue::Virtuality(gimli::DW_VIRTUALITY_virtual));
            }
            gimli::DW_TAG_member | gimli::DW_TAG_inheritance => {
                self.set_number(entry, gimli::DW_AT_data_member_location, Some(offset / 8))
            }
            gimli::DW_TAG_ptr_to_member_type => {
                self.set_reference(entry, gimli::DW_AT_containing_type, node.node(Key::Extra))
            }
            gimli::DW_TAG_array_type | gimli::DW_TAG_variant_part | gimli::DW_TAG_unspecified_type => {}
            _ if has_flag(node, flag::DECLARATION) || node.kind() == Kind::DerivedType => {}
            _ => self.set_number(entry, gimli::DW_AT_byte_size, Some(bits.div_ceil(8))),
        }
        if let Some(encoding) = node.number(Key::Encoding).filter(|&encoding| encoding != 0) {
            self.set(entry, gimli::DW_AT_encoding, AttributeValue::Encoding(DwAte(encoding as u8)));
        }
        for (flag, convention) in [
            (flag::PASS_BY_VALUE, gimli::DW_CC_pass_by_value),
            (flag::PASS_BY_REFERENCE, gimli::DW_CC_pass_by_reference),
        ] {
            if has_flag(node, flag) {
                self.set(entry, gimli::DW_AT_calling_convention, AttributeValue::CallingConvention(convention));
            }
        }
    }

    fn complete_subrange(&mut self, node: Node<'a>, entry: UnitEntryId) {
        let index_type = self.index_type.unwrap_or_else(|| {
            let ty = self.add(self.unit.root(), gimli::DW_TAG_base_type);
            self.set_text(ty, gimli::DW_AT_name, Some(b"__array_index"));
            self.set_number(ty, gimli::DW_AT_byte_size, Some(8));
            self.set(ty, gimli::DW_AT_encoding, AttributeValue::Encoding(gimli::DW_ATE_unsigned));
            *self.index_type.insert(ty)
        });
        self.set(entry, gimli::DW_AT_type, AttributeValue::UnitRef(index_type));
        let bounds = [
            (Key::Count, gimli::DW_AT_count),
            (Key::LowerBound, gimli::DW_AT_lower_bound),
            (Key::UpperBound, gimli::DW_AT_upper_bound),
        ];
        for (key, attribute) in bounds {
            match node.number(key) {
                Some(u64::MAX) if key == Key::Count => {}
                Some(bound) => self.set(entry, attribute, AttributeValue::Sdata(bound as i64)),
                None => self.set_reference(
                    entry,
                    attribute,
                    node.node(key).filter(|bound| bound.kind() != Kind::Expression),
                ),
            }
        }
    }

    fn complete_subprogram(&mut self, node: Node<'a>, entry: UnitEntryId) {
        let (flags, ty) = (node.number_or_zero(Key::SubprogramFlags), node.node(Key::Type));
        self.set_flag(entry, gimli::DW_AT_external, flags & subprogram_flag::LOCAL == 0);
        self.set_flag(entry, gimli::DW_AT_main_subprogram, flags & subprogram_flag::MAIN != 0);
        let virtuality = flags & (subprogram_flag::VIRTUAL | subprogram_flag::PURE_VIRTUAL);
        if virtuality != 0 {
            let mut slot = Expression::new();
            slot.op_constu(node.number_or_zero(Key::VirtualIndex));
            self.set(entry, gimli::DW_AT_virtuality, AttributeValue::Virtuality(gimli::DwVirtuality(virtuality as u8)));
            self.set(entry, gimli::DW_AT_vtable_elem_location, AttributeValue::Exprloc(slot));
        }
        if flags & subprogram_flag::DEFINITION == 0 {
            self.set_flag(entry, gimli::DW_AT_declaration, true);
            return self.add_signature(ty, entry);
        }
        self.set_reference(entry, gimli::DW_AT_type, ty.and_then(|ty| ty.node(Key::Elements)?.items().next()?));
        for import in node.list(Key::Retained).filter(|retained| retained.kind() == Kind::Import) {
            self.entry(import);
        }
    }

    /// A function's type is a list of the result's and the parameters'.
    fn add_signature(&mut self, ty: Option<Node<'a>>, entry: UnitEntryId) {
        let mut types = ty.and_then(|ty| ty.node(Key::Elements)).into_iter().flat_map(Node::items);
        self.set_reference(entry, gimli::DW_AT_type, types.next().flatten());
        for parameter_type in types.flatten() {
            let parameter = self.add(entry, gimli::DW_TAG_formal_parameter);
            self.set_reference(parameter, gimli::DW_AT_type, Some(parameter_type));
            self.set_flag(parameter, gimli::DW_AT_artificial, has_flag(parameter_type, flag::ARTIFICIAL));
        }
        if self.unit.get(entry).tag() == gimli::DW_TAG_subroutine_type {
            self.set_flag(entry, gimli::DW_AT_prototyped, true);
        }
        self.add_ellipsis(ty, entry);
    }

    /// A variadic function's list ends with a null.
    pub(super) fn add_ellipsis(&mut self, ty: Option<Node<'a>>, entry: UnitEntryId) {
        if self.is_full && matches!(ty.and_then(|ty| ty.node(Key::Elements)?.items().skip(1).last()), Some(None)) {
            self.add(entry, gimli::DW_TAG_unspecified_parameters);
        }
    }

    fn add_template_parameters(&mut self, list: Option<Node<'a>>, entry: UnitEntryId) {
        let is_parameter = |node: &Node<'_>| matches!(node.kind(), Kind::TemplateType | Kind::TemplateValue);
        let is_template = |node: Node<'_>| node.node(Key::TemplateParameters).is_some();
        for parameter in
            list.into_iter().flat_map(Node::items).flatten().filter(is_parameter).filter(|&node| !is_template(node))
        {
            let Some(tag) = tag(parameter) else { continue };
            let own = self.add(entry, tag);
            self.pending.push((parameter, own));
        }
    }

    /// Each is a variable with an expression, and the symbol that holds it. An optimizer may have split one up.
    pub(super) fn add_globals(&mut self, globals: impl Iterator<Item = (Node<'a>, Option<SymbolId>)>) {
        let (mut order, mut pieces) = (Vec::new(), FxHashMap::<_, Vec<_>>::default());
        for (global, symbol) in globals {
            let Some(variable) = global.node(Key::Entity) else { continue };
            let words = global.node(Key::Expression).map(Node::words).unwrap_or_default();
            let is_plain = |symbol: &tenonc_ir::Symbol| symbol.is_defined() && symbol.thread_local.is_none();
            let symbol = symbol.filter(|&symbol| is_plain(&self.context.module.symbols[symbol]));
            order.extend((!pieces.contains_key(&variable)).then_some(variable));
            pieces.entry(variable).or_default().push((words, symbol));
        }
        for variable in order {
            let (mut own, mut builder) = (pieces.remove(&variable).unwrap_or_default(), Builder::new(self.context.isa));
            own.sort_by_key(|(words, _)| split_fragment(words).1.map(|bits| bits.start));
            own.iter().for_each(|(words, symbol)| builder.add_global(words, *symbol));
            if let (Some(entry), Some(location)) = (self.entry(variable), builder.finish()) {
                self.set(entry, gimli::DW_AT_location, AttributeValue::Exprloc(location));
            }
        }
    }
}
