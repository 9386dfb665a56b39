/// Converts, both ways, between this crate's small types and those generated from the WIT `types`
/// and `counters` interfaces. The host and the guest each generate their own.
#[doc(hidden)]
#[macro_export]
macro_rules! mirror_types {
    ($wit:ident, $counters:ident) => {
        $crate::mirror_types!($counters::Scope: User Key Agent Tenant);
        $crate::mirror_types!($counters::Period: Day Week Month Year);
        $crate::mirror_types!($wit::Layer: Perimeter Input ToolCall ToolResult Output);
        $crate::mirror_types!($wit::Outcome: Allow Flag Hold Block);
        $crate::mirror_types!($wit::Decider: Operator User Both);
        $crate::mirror_types!($wit::TextKind: Prose Key Number);

        impl From<$wit::Span> for $crate::Span {
            fn from(span: $wit::Span) -> Self {
                Self { text: span.text as usize, start: span.start as usize, end: span.end as usize }
            }
        }

        // Events are far smaller than 4 GiB.
        impl From<$crate::Span> for $wit::Span {
            fn from(span: $crate::Span) -> Self {
                Self { text: span.text as u32, start: span.start as u32, end: span.end as u32 }
            }
        }
    };
    ($wit:ident::$name:ident: $($case:ident)*) => {
        impl From<$wit::$name> for $crate::$name {
            fn from(value: $wit::$name) -> Self {
                match value { $($wit::$name::$case => Self::$case),* }
            }
        }

        impl From<$crate::$name> for $wit::$name {
            fn from(value: $crate::$name) -> Self {
                match value { $($crate::$name::$case => Self::$case),* }
            }
        }
    };
}
