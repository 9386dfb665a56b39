//! The matcher for complete texts.

use regex_automata::util::pool::Pool;
use varco_contract::{Match, Pattern};

use crate::error::{CompileError, FindError, MATCH_ALLOWANCE};
use crate::jump_table::JumpTable;
use crate::parsed_patterns::ParsedPatterns;
use crate::phrase_trie::PhraseTrie;
use crate::pike_vm::{PikeVm, ThreadLists};
use crate::prefilter::{self, DfaPrefilter};
use crate::search::{MatchCollector, RangeSearch};
use crate::yield_budget::{COMPILE_COST_PER_BYTE, YieldBudget};

type ScratchFactory = Box<dyn Fn() -> Scratch + Send + Sync>;

/// The mutable state of one search, pooled to avoid allocation.
struct Scratch {
    dfa_cache: prefilter::Cache,
    jump_table: JumpTable,
    threads: ThreadLists,
}

/// A compiled set of patterns.
pub struct Matcher {
    prefilter: DfaPrefilter,
    regexes: PikeVm,
    phrases: PhraseTrie,
    scratch_pool: Pool<Scratch, ScratchFactory>,
}

impl Matcher {
    /// Compiles `patterns`. [`Match::pattern`] is an index into this slice.
    ///
    /// # Errors
    ///
    /// Returns a [`CompileError`] if a pattern is invalid or the set exceeds a size limit.
    pub async fn new(patterns: &[Pattern]) -> Result<Self, CompileError> {
        let mut budget = YieldBudget::default();
        let mut parsed = ParsedPatterns::default();
        for (index, pattern) in patterns.iter().enumerate() {
            let source_bytes = parsed.add_pattern(index, pattern)?;
            budget.consume(source_bytes * COMPILE_COST_PER_BYTE).await;
        }
        let ParsedPatterns { regexes, phrases, .. } = parsed;
        // The prefilter has one expression for each regex, then one for all the phrases.
        let prefilter = DfaPrefilter::new(regexes.expressions().iter().chain([&phrases.to_hir()]))?;
        let regexes = regexes.compile()?;
        let create_cache = prefilter.create_cache_factory();
        let create_scratch: ScratchFactory = Box::new(move || Scratch {
            dfa_cache: create_cache(),
            jump_table: JumpTable::default(),
            threads: ThreadLists::default(),
        });
        Ok(Self { prefilter, regexes, phrases, scratch_pool: Pool::new(create_scratch) })
    }

    /// Returns the approximate heap size of the compiled set, in bytes.
    pub fn memory_usage(&self) -> usize {
        self.prefilter.memory_usage() + self.regexes.memory_usage() + self.phrases.memory_usage()
    }

    /// Returns every match in `texts`, sorted by position. A regex has the same matches as with
    /// the `regex` crate's `find_iter`. Matches of different patterns may overlap.
    ///
    /// # Errors
    ///
    /// Returns [`FindError::TooManyMatches`] if the match count exceeds the length of `texts` in
    /// bytes by more than [`MATCH_ALLOWANCE`].
    pub async fn find(&self, texts: &[impl AsRef<str>]) -> Result<Vec<Match>, FindError> {
        let byte_count: usize = texts.iter().map(|text| text.as_ref().len()).sum();
        let mut collector = MatchCollector::with_limit(MATCH_ALLOWANCE + byte_count);
        self.collect_matches(texts, &mut collector).await?;
        collector.matches.sort_unstable();
        Ok(collector.matches)
    }

    /// Returns whether any pattern matches any of `texts`. The search stops at the first match.
    ///
    /// # Errors
    ///
    /// Returns [`FindError::GaveUp`] if the regex engine fails.
    pub async fn has_match(&self, texts: &[impl AsRef<str>]) -> Result<bool, FindError> {
        match self.collect_matches(texts, &mut MatchCollector::with_limit(0)).await {
            Ok(()) => Ok(false),
            Err(FindError::TooManyMatches) => Ok(true),
            Err(error) => Err(error),
        }
    }

    async fn collect_matches(
        &self,
        texts: &[impl AsRef<str>],
        collector: &mut MatchCollector,
    ) -> Result<(), FindError> {
        let mut scratch = self.scratch_pool.get();
        let Scratch { dfa_cache, jump_table, threads } = &mut *scratch;
        let mut budget = YieldBudget::default();
        for (text_index, text) in texts.iter().enumerate() {
            let text = text.as_ref();
            collector.text_index = text_index;
            let candidates = self
                .prefilter
                .find_candidates(dfa_cache, jump_table, text.as_bytes(), &mut budget)
                .await?;
            for (index, ranges) in candidates {
                for range in ranges {
                    let search = RangeSearch { text, range, budget: &mut budget, collector };
                    if index < self.regexes.regex_count() {
                        self.regexes.find_matches(index, threads, search).await?;
                    } else {
                        self.phrases.find_matches(search).await?;
                    }
                }
            }
        }
        Ok(())
    }
}
