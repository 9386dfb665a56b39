//! "Did you mean" suggestions for misspelt names.

/// Returns ``; did you mean `NAME`?`` for the candidate nearest to `unknown_name`, or an empty
/// string if the edit distance of each candidate exceeds a third of the length of `unknown_name`.
pub fn format_suggestion<'a>(
    unknown_name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> String {
    let name = unknown_name.to_lowercase();
    let measure_distance = |candidate| (strsim::damerau_levenshtein(&name, candidate), candidate);
    match candidates.into_iter().map(measure_distance).min() {
        Some((distance, nearest)) if distance <= name.len().div_ceil(3) => {
            format!("; did you mean `{nearest}`?")
        }
        _ => String::new(),
    }
}
