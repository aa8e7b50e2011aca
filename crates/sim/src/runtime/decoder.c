/* The decoder runs encodings backwards. Where there is a choice, of an optional word or of an address's form, it
 * tries each on a copy of what it has learned so far. */

struct tenon_decoding {
    const uint8_t *next;
    const struct tenon_form *forms[TENON_OPERANDS];
    uint64_t values[TENON_OPERANDS * TENON_STRIDE], known[TENON_OPERANDS * TENON_STRIDE];
};

#define TENON_EACH(T, it, span) \
    for (const struct tenon_##T *it = tenon_##T##s + (span).first; it < tenon_##T##s + (span).first + (span).count; it++)

static bool tenon_learn(struct tenon_decoding *d, int slot, uint64_t mask, uint64_t value) {
    if ((d->values[slot] ^ value) & mask & d->known[slot]) return false;
    d->values[slot] |= value & mask;
    d->known[slot] |= mask;
    return true;
}

static bool tenon_take_fields(struct tenon_decoding *d, int base, const struct tenon_word *word, uint64_t bits,
                              uint64_t known) {
    bits ^= word->constant;
    TENON_EACH(field, it, word->fields) {
        uint64_t mask = known >> it->to & (uint64_t)tenon_mask((unsigned)it->width);
        if (!tenon_learn(d, base + it->slot, mask << it->from, bits >> it->to << it->from)) return false;
    }
    return true;
}

/* It stops at the first byte that differs, since the next may not be readable. */
static bool tenon_take_word(struct tenon_decoding *d, int base, const struct tenon_word *word) {
    uint64_t bits = 0;
    for (int done = 0; done < word->bits; done += 8) {
        int shift = word->is_little_endian ? done : word->bits - 8 - done;
        bits |= (uint64_t)*d->next++ << shift;
        if (((bits ^ word->constant) & word->mask) >> shift & 0xff) return false;
    }
    return tenon_take_fields(d, base, word, bits, UINT64_MAX);
}

static bool tenon_obey(struct tenon_decoding *d, int base, struct tenon_span guards, bool is_final) {
    TENON_EACH(guard, it, guards) {
        int slot = base + it->slot, other = base + it->other_slot;
        if (it->kind == TENON_EQUAL && !tenon_learn(d, slot, it->mask, it->value)) return false;
        if (it->kind == TENON_SAME && !(tenon_learn(d, slot, d->known[other], d->values[other]) &&
                                        tenon_learn(d, other, d->known[slot], d->values[slot])))
            return false;
        if (it->kind == TENON_UNEQUAL && (is_final || !(it->mask & ~d->known[slot])) &&
            (d->values[slot] & it->mask) == it->value)
            return false;
    }
    return true;
}

/* Checks an address's form against those of its parts that lie within the instruction's own words. */
static bool tenon_fit_form(struct tenon_decoding *d, int operand, bool is_final) {
    int base = operand * TENON_STRIDE, slot = base + TENON_FIRST_PART;
    TENON_EACH(chunk, part, d->forms[operand]->parts) {
        const struct tenon_word *word = &tenon_words[part->words.first];
        uint64_t bits = d->values[slot], known = d->known[slot];
        slot++;
        if (!known || !part->words.count) continue;
        if ((bits ^ word->constant) & word->mask & known || !tenon_take_fields(d, base, word, bits, known)) return false;
    }
    return tenon_obey(d, base, d->forms[operand]->guards, is_final);
}

static int tenon_find_register(struct tenon_span members, uint64_t number) {
    TENON_EACH(member, it, members) if (it->number == number) return it->id;
    return -1;
}

static uint64_t tenon_value(struct tenon_step *step, const struct tenon_decoding *d, int slot, struct tenon_number how) {
    uint64_t value = d->values[slot];
    if (how.is_signed && d->known[slot])
        value = (uint64_t)tenon_signed(64 - (unsigned)__builtin_clzll(d->known[slot]), value);
    return value + (!how.is_relative ? 0 : TENON_RELATIVE_TO_END ? step->next : tenon_pc(step->context));
}

static bool tenon_find_operands(struct tenon_step *step, const struct tenon_encoding *encoding, struct tenon_decoding *d) {
    if (!tenon_obey(d, 0, encoding->guards, true)) return false;
    step->next = (uintptr_t)d->next;
    for (int index = 0; index < encoding->operands.count; index++) {
        const struct tenon_operand *operand = &tenon_operands[encoding->operands.first + index];
        const struct tenon_form *form = d->forms[index];
        int slot = index * TENON_STRIDE;
        if (operand->kind == TENON_NUMBER) {
            step->operands[index] = tenon_value(step, d, slot, operand->number);
        } else if (operand->kind == TENON_REGISTER) {
            int id = tenon_find_register(operand->members, d->values[slot]);
            if (id < 0) return false;
            step->operands[index] = (uint64_t)id;
        } else {
            if (!tenon_fit_form(d, index, true)) return false;
            int base = tenon_find_register(operand->members, d->values[slot + TENON_BASE]);
            int scaled = tenon_find_register(operand->members, d->values[slot + TENON_INDEX]);
            if ((form->has_base && base < 0) || (form->has_index && scaled < 0)) return false;
            uint64_t sum = form->has_index ? (uint64_t)tenon_read(step, (uint64_t)scaled, 64) : 0;
            if (form->extension == TENON_ZERO_32) sum = (uint32_t)sum;
            if (form->extension == TENON_SIGN_32) sum = (uint64_t)tenon_signed(32, sum);
            sum <<= d->values[slot + TENON_SCALE] & 63;
            if (form->has_base) sum += (uint64_t)tenon_read(step, (uint64_t)base, 64);
            step->operands[index] = sum + tenon_value(step, d, slot + TENON_DISPLACEMENT, form->displacement);
        }
    }
    return true;
}

/* Matches the rest of an encoding, from word number `done` of chunk number `at`. */
static bool tenon_match(struct tenon_step *step, const struct tenon_encoding *encoding, int at, int done,
                        struct tenon_decoding *d) {
    for (; at < encoding->chunks.count; at++, done = 0) {
        const struct tenon_chunk *chunk = &tenon_chunks[encoding->chunks.first + at];
        int operand = chunk->operand, base = operand < 0 ? 0 : operand * TENON_STRIDE;
        if (operand >= 0 && !d->forms[operand]) {
            TENON_EACH(form, form, tenon_operands[encoding->operands.first + operand].forms) {
                struct tenon_decoding guess = *d;
                guess.forms[operand] = form;
                if (tenon_fit_form(&guess, operand, false) && tenon_match(step, encoding, at, 0, &guess)) return true;
            }
            return false;
        }
        if (chunk->part >= 0) chunk = &tenon_chunks[d->forms[operand]->parts.first + chunk->part];
        for (; done < chunk->words.count; done++) {
            const struct tenon_word *word = &tenon_words[chunk->words.first + done];
            if (word->is_optional) {
                struct tenon_decoding guess = *d;
                if (tenon_take_word(&guess, base, word) && tenon_match(step, encoding, at, done + 1, &guess)) return true;
            }
            if (word->is_optional ? !tenon_take_fields(d, base, word, 0, UINT64_MAX) : !tenon_take_word(d, base, word))
                return false;
        }
    }
    return tenon_find_operands(step, encoding, d);
}

/* The number of the instruction that has trapped, or -1. */
static int tenon_decode(struct tenon_step *step) {
    for (const struct tenon_encoding *encoding = tenon_encodings; encoding->chunks.count; encoding++) {
        struct tenon_decoding decoding;
        memset(&decoding, 0, sizeof decoding);
        decoding.next = (const uint8_t *)tenon_pc(step->context);
        if (tenon_match(step, encoding, 0, 0, &decoding)) return encoding->instruction;
    }
    return -1;
}
