//! Calls and outcomes as text. [`Call::parse`] describes the syntax.

use super::{Argument, Call, Datum, Outcome, check_count};
use crate::{Error, Module, Result, Signature, Type};

/// The size of the largest random array: 1 GiB.
const MAX_ARRAY_BYTES: i128 = 1 << 30;
const MAX_PARENTHESES: u32 = 32;

pub fn call(module: &Module, text: &str) -> Result<Call> {
    let parts = text.trim().strip_prefix('@').and_then(|call| call.strip_suffix(')')?.split_once('('));
    let (name, list) = parts
        .ok_or_else(|| Error::new(format!("expected a call such as `@f(1, 2)`, found `{}`", text.trim())))?;
    let (name, groups) =
        name.trim().strip_suffix('>').and_then(|name| name.rsplit_once('<')).unwrap_or((name, "1"));
    let (name, items) = (name.trim().trim_matches('"'), split_list(list));
    let signature = check_count(name, module.signature(name), items.len())?;
    let mut random =
        Random(text.bytes().fold(0, |hash: u64, byte| hash.wrapping_mul(131).wrapping_add(byte.into())));

    let mut call = Call::new(name).in_workgroups(workgroups(groups)?);
    let mut pointers = Vec::new();
    for (item, ty) in items.into_iter().zip(signature.param_types()) {
        let (label, item) =
            item.split_once(':').map_or(("", item), |(label, item)| (label.trim(), item.trim()));
        let argument = match ty == Type::PTR && item != "null" && item.starts_with(char::is_alphabetic) {
            true if item.contains(['[', '{']) => Argument::Array(array(item, &mut random)?),
            true => {
                pointers.push((call.arguments.len(), item));
                Argument::Inside { array: 0, offset: 0 }
            }
            false => Argument::Value(value(ty, item, &mut random)?),
        };
        call.names.extend(matches!(argument, Argument::Array(_)).then(|| label.to_owned()));
        call.arguments.push(argument);
    }
    for (position, item) in pointers {
        let (label, index) = item.split_once('+').unwrap_or((item, "0"));
        let (array, contents) = named_array(&call, label.trim())?;
        let offset = usize::try_from(arithmetic(index)?.saturating_mul(contents.ty().bytes().into()));
        call.arguments[position] = Argument::Inside { array, offset: offset.unwrap_or(usize::MAX) };
    }
    call.check(Some(signature))?;
    Ok(call)
}

fn workgroups(list: &str) -> Result<[u32; 3]> {
    let malformed = || Error::new(format!("expected one to three counts of workgroups, found `{list}`"));
    let mut groups = [1; 3];
    for (axis, count) in list.split(',').enumerate() {
        *groups.get_mut(axis).ok_or_else(malformed)? =
            u32::try_from(arithmetic(count)?).map_err(|_| malformed())?;
    }
    Ok(groups)
}

pub fn outcome(call: &Call, signature: &Signature, text: &str) -> Result<Outcome> {
    let open =
        |ty: Type, bytes: usize| Datum::from_bytes(ty, &vec![0; bytes]).with_open_bits(&vec![0xff; bytes]);
    let mut arrays: Vec<Datum> =
        call.arrays().map(|array| open(array.ty(), array.as_bytes().len())).collect();
    let mut results: Vec<Datum> = signature.result_types().map(|ty| open(ty, ty.bytes() as usize)).collect();
    let (named, plain): (Vec<&str>, Vec<&str>) =
        split_list(text).into_iter().partition(|item| item.contains(':'));
    if !plain.is_empty() && plain.len() != results.len() {
        return Err(Error::new(format!("the function has {} results, not {}", results.len(), plain.len())));
    }
    for ((result, item), ty) in results.iter_mut().zip(plain).zip(signature.result_types()) {
        *result = any_nan(&literal(ty, item)?, item);
    }
    for (label, item) in named.iter().filter_map(|item| item.split_once(':')) {
        let (index, contents) = named_array(call, label.trim())?;
        arrays[index] = any_nan(&listed(contents.ty(), item.trim())?, item);
        if arrays[index].len() != contents.len() {
            return Err(Error::new(format!(
                "`{label}` has {} elements, not {}",
                contents.len(),
                arrays[index].len()
            )));
        }
    }
    Ok(Outcome { results, arrays })
}

/// Makes each lane that is spelled `nan` stand for every NaN. One spelled as bits stands for itself.
fn any_nan(datum: &Datum, text: &str) -> Datum {
    let Some(kind) = datum.ty().float_kind() else { return datum.clone() };
    let format = hemi_ir::float::Format::of(kind);
    let free = format.sign() | if kind.has_infinity() { format.fraction_mask() } else { 0 };
    let open = text
        .split(',')
        .cycle()
        .take(datum.len())
        .map(|item| if item.contains("nan") { free.into() } else { 0 });
    datum.clone().with_open_bits(Datum::from_bits(datum.ty(), open).as_bytes())
}

fn named_array<'c>(call: &'c Call, label: &str) -> Result<(usize, &'c Datum)> {
    let found = call.arrays().enumerate().find(|&(index, _)| call.names[index] == label);
    found.ok_or_else(|| Error::new(format!("the call has no array named `{label}`")))
}

/// Splits at the commas that no bracket encloses.
fn split_list(list: &str) -> Vec<&str> {
    let mut depth = 0i64;
    let at_top_comma = |character| {
        depth +=
            i64::from(matches!(character, '(' | '[' | '{')) - i64::from(matches!(character, ')' | ']' | '}'));
        character == ',' && depth == 0
    };
    if list.trim().is_empty() { Vec::new() } else { list.split(at_top_comma).map(str::trim).collect() }
}

fn value(ty: Type, item: &str, random: &mut Random) -> Result<Datum> {
    match item.strip_prefix('?') {
        Some(range) => random.lanes(ty, ty.lanes(), range),
        None => literal(ty, item),
    }
}

fn literal(ty: Type, item: &str) -> Result<Datum> {
    Datum::parse(ty, item)
        .or_else(|error| Datum::parse(ty, &arithmetic(item).map_err(|_| error)?.to_string()))
}

fn array(item: &str, random: &mut Random) -> Result<Datum> {
    let (name, rest) = item.split_at(item.find(['[', '{']).unwrap_or_default());
    let ty = Type::from_name(name.trim()).filter(|ty| !ty.is_bool());
    let ty =
        ty.ok_or_else(|| Error::new(format!("`{}` is not a type that an array can hold", name.trim())))?;
    let Some((count, range)) = rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) else {
        return listed(ty.lane(), rest);
    };
    match arithmetic(count)? {
        count if (0..=MAX_ARRAY_BYTES / i128::from(ty.bytes())).contains(&count) => {
            random.lanes(ty, count as usize * ty.lanes(), range)
        }
        count => Err(Error::new(format!("an array cannot have {count} elements"))),
    }
}

fn listed(ty: Type, text: &str) -> Result<Datum> {
    let list = text.strip_prefix('{').and_then(|list| list.strip_suffix('}'));
    let list =
        list.ok_or_else(|| Error::new(format!("expected elements such as `{{1, 2}}`, found `{text}`")))?;
    let lanes: Result<Vec<u128>> =
        split_list(list).into_iter().map(|item| Ok(literal(ty, item)?.bits(0))).collect();
    Ok(Datum::from_bits(ty, lanes?))
}

/// Integers with `<<`, `+`, `-`, `*`, `/`, `%` and parentheses.
fn arithmetic(text: &str) -> Result<i128> {
    let compact: String = text.split_whitespace().collect();
    let mut rest = &compact[..];
    let value = operation(&mut rest, 0, 0).filter(|_| rest.is_empty());
    value.ok_or_else(|| Error::new(format!("`{}` is not an integer", text.trim())))
}

fn operation(rest: &mut &str, tightness: usize, depth: u32) -> Option<i128> {
    type Operator = (&'static str, fn(i128, i128) -> Option<i128>);
    const LEVELS: [&[Operator]; 3] = [
        &[("<<", |a, b| a.checked_mul(2i128.checked_pow(b.try_into().ok()?)?))],
        &[("+", i128::checked_add), ("-", i128::checked_sub)],
        &[("*", i128::checked_mul), ("/", i128::checked_div), ("%", i128::checked_rem)],
    ];
    fn eat(rest: &mut &str, token: &str) -> bool {
        rest.strip_prefix(token).inspect(|&after| *rest = after).is_some()
    }
    if let Some(operators) = LEVELS.get(tightness) {
        let mut value = operation(rest, tightness + 1, depth)?;
        while let Some((_, apply)) = operators.iter().find(|(token, _)| eat(rest, token)) {
            value = apply(value, operation(rest, tightness + 1, depth)?)?;
        }
        return Some(value);
    }
    let sign = if eat(rest, "-") { -1 } else { 1 };
    if eat(rest, "(") && depth < MAX_PARENTHESES {
        return operation(rest, 0, depth + 1).filter(|_| eat(rest, ")"))?.checked_mul(sign);
    }
    let digits;
    (digits, *rest) =
        rest.split_at(rest.find(|character: char| !character.is_ascii_digit()).unwrap_or(rest.len()));
    digits.parse::<i128>().ok()?.checked_mul(sign)
}

/// SplitMix64. It is written out because the values that a text stands for must never change.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn lanes(&mut self, ty: Type, count: usize, range: &str) -> Result<Datum> {
        let malformed =
            || Error::new(format!("expected `bits` or a range such as `in 0..10`, found `{}`", range.trim()));
        let (low, high) = match (range.trim(), ty.float_kind()) {
            ("", Some(_)) => ("-1", "1"),
            ("" | "bits", kind) => {
                let mask = kind.map_or(u128::MAX, |kind| (1 << kind.bits()) - 1);
                let lanes =
                    (0..count).map(|_| (u128::from(self.next()) << 64 | u128::from(self.next())) & mask);
                return Ok(Datum::from_bits(ty, lanes));
            }
            (range, _) => {
                range.strip_prefix("in").and_then(|range| range.split_once("..")).ok_or_else(malformed)?
            }
        };
        if ty.is_float() {
            let [low, high] = [low, high].map(|bound| bound.trim().parse::<f64>().map_err(|_| malformed()));
            let (low, high) = (low?, high?);
            let fractions = (0..count).map(|_| self.next() as f64 / 2f64.powi(64));
            return Ok(Datum::from_numbers(ty, fractions.map(|fraction| low + fraction * (high - low))));
        }
        let (low, high) = (arithmetic(low)?, arithmetic(high)?);
        let span = high.checked_sub(low).filter(|&span| span > 0 || count == 0).ok_or_else(malformed)?;
        Ok(Datum::from_bits(ty, (0..count).map(|_| (low + i128::from(self.next()) % span) as u128)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_binds_as_in_c() {
        assert_eq!(arithmetic("1 << 2 + 1"), Ok(8));
        assert_eq!(arithmetic("-(7 - 2 - 1) * 3 % 5"), Ok(-2));
        for bad in ["", "1 +", "(1", "1 / 0", "1 << 200", "n", &"(".repeat(10_000)] {
            assert!(arithmetic(bad).is_err(), "{bad}");
        }
    }
}
