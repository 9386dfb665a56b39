//! Reads the files in `data/`.

/// The lines of `file` that are neither blank nor comments.
pub fn read_rows(file: &'static str) -> impl Iterator<Item = &'static str> {
    file.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// The text after `list_name:` in each row of `file` that has that prefix.
pub fn read_list(file: &'static str, list_name: &str) -> impl Iterator<Item = &'static str> {
    read_rows(file).filter_map(move |row| row.strip_prefix(list_name)?.strip_prefix(": "))
}

/// The words of the list named `list_name` in `file`.
pub fn read_words(file: &'static str, list_name: &str) -> impl Iterator<Item = &'static str> {
    read_list(file, list_name).flat_map(str::split_whitespace)
}

/// A set of words that ignores ASCII case. It holds their sorted hashes, because comparing strings
/// is several times slower in WebAssembly.
pub struct WordSet(Vec<u64>);

impl WordSet {
    /// The words of the lists in `file` that are named in `list_names`.
    pub fn load(file: &'static str, list_names: &[&str]) -> Self {
        list_names.iter().flat_map(|list_name| read_words(file, list_name)).collect()
    }

    /// Whether `word` is in the set.
    pub fn contains(&self, word: &str) -> bool {
        self.0.binary_search(&hash_word(word)).is_ok()
    }
}

impl<'a> FromIterator<&'a str> for WordSet {
    fn from_iter<T: IntoIterator<Item = &'a str>>(words: T) -> Self {
        let mut hashes: Vec<_> = words.into_iter().map(hash_word).collect();
        hashes.sort_unstable();
        Self(hashes)
    }
}

/// The 64-bit FNV-1a hash of `word` in ASCII lowercase.
fn hash_word(word: &str) -> u64 {
    let mut hash = 0xCBF2_9CE4_8422_2325_u64;
    for byte in word.bytes() {
        hash = (hash ^ u64::from(byte.to_ascii_lowercase())).wrapping_mul(0x0100_0000_01B3);
    }
    hash
}
