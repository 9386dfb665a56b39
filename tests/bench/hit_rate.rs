//! A count of hits out of a total, for the accuracy tables.

use std::fmt;

#[derive(Default)]
pub struct HitRate {
    hit_count: usize,
    total_count: usize,
}

impl HitRate {
    pub fn record_case(&mut self, is_hit: bool) {
        self.hit_count += usize::from(is_hit);
        self.total_count += 1;
    }
}

impl fmt::Display for HitRate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { hit_count, total_count } = *self;
        if total_count == 0 {
            return formatter.write_str("-");
        }
        let rate = hit_count as f64 / total_count as f64;
        write!(formatter, "{rate:.4} ({hit_count} of {total_count})")
    }
}
