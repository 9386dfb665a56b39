//! The national formats of identity, tax and licence numbers.
//!
//! Any code is accepted after an unambiguous label. This table is for codes whose label is
//! ambiguous, distant or missing.

use crate::checksums::*;
use crate::kind::Kind::{self, DrivingLicence, NationalId, Passport, TaxId};

/// A national number format. In a layout, `#` is a digit, `@` a letter, `*` either, and any other
/// character a literal.
pub struct Format {
    pub kind: Kind,
    /// The layouts without separators.
    pub layouts: &'static [&'static str],
    pub is_valid: fn(&str) -> bool,
    /// The layouts, as written, that are distinctive enough to need no label.
    pub distinctive_layouts: &'static [&'static str],
}

impl Format {
    const fn new(kind: Kind, layouts: &'static [&'static str]) -> Self {
        Self { kind, layouts, is_valid: |_| true, distinctive_layouts: &[] }
    }

    const fn with_check(self, is_valid: fn(&str) -> bool) -> Self {
        Self { is_valid, ..self }
    }

    const fn with_distinctive(self, distinctive_layouts: &'static [&'static str]) -> Self {
        Self { distinctive_layouts, ..self }
    }

    /// Whether `code`, in uppercase and without separators, has this format.
    pub fn accepts(&self, code: &str) -> bool {
        self.has_layout(code) && (self.is_valid)(code)
    }

    pub fn has_layout(&self, code: &str) -> bool {
        self.layouts.iter().any(|layout| matches_layout(code, layout))
    }
}

pub fn matches_layout(text: &str, layout: &str) -> bool {
    text.len() == layout.len()
        && text.bytes().zip(layout.bytes()).all(|(byte, symbol)| match symbol {
            b'#' => byte.is_ascii_digit(),
            b'@' => byte.is_ascii_uppercase(),
            b'*' => byte.is_ascii_digit() || byte.is_ascii_uppercase(),
            _ => byte == symbol,
        })
}

#[rustfmt::skip]
pub const FORMATS: &[Format] = &[
    // Germany: identity card, passport, Steuer-ID, licence.
    Format::new(NationalId, &["@********", "@********#"]).with_check(is_valid_german_serial),
    Format::new(Passport, &["@********", "@********#"]).with_check(is_valid_german_serial),
    Format::new(TaxId, &["###########"]).with_check(is_valid_german_tax_id),
    Format::new(DrivingLicence, &["@##******#*"]),
    // France: NIR, passport, numéro fiscal, licence.
    Format::new(NationalId, &["######*########"]).with_check(is_valid_french_nir)
        .with_distinctive(&["# ## ## #* ### ### ##", "# ## ## #* ### #####", "######*###### ##"]),
    Format::new(Passport, &["##@@#####"]),
    Format::new(TaxId, &["#############"]).with_check(is_valid_french_tax_id)
        .with_distinctive(&["## ## ### ### ###"]),
    Format::new(DrivingLicence, &["##@@#####"]),
    // Italy: electronic identity card, passport (Poland's too), licence.
    Format::new(NationalId, &["C@#####@@"]),
    Format::new(Passport, &["@@#######"]),
    Format::new(DrivingLicence, &["@@#######@", "U1*******@"]),
    // Spain: DNI and NIE, which are also the tax and licence numbers; passport.
    Format::new(NationalId, &["*#######@"]).with_check(is_valid_spanish_id)
        .with_distinctive(&["*#######@", "########-@", "##.###.###-@", "@-#######-@"]),
    Format::new(TaxId, &["*#######@"]).with_check(is_valid_spanish_id),
    Format::new(DrivingLicence, &["*#######@"]).with_check(is_valid_spanish_id),
    Format::new(Passport, &["@@@######"]),
    // Poland: PESEL, identity card, NIP.
    Format::new(NationalId, &["###########"]).with_check(is_valid_pesel),
    Format::new(NationalId, &["@@@######"]).with_check(is_valid_polish_id_card),
    Format::new(TaxId, &["##########", "PL##########"]).with_check(is_valid_nip)
        .with_distinctive(&["PL##########"]),
    // The Netherlands: BSN, which is also the tax number; passport.
    Format::new(NationalId, &["#########"]).with_check(is_valid_bsn),
    Format::new(TaxId, &["#########"]).with_check(is_valid_bsn),
    Format::new(Passport, &["@@******#"]),
    // Romania: CNP.
    Format::new(NationalId, &["#############"]).with_check(is_valid_cnp),
    // Belgium: national register number.
    Format::new(NationalId, &["###########"]).with_check(is_valid_belgian_id)
        .with_distinctive(&["##.##.##-###.##"]),
    // Portugal: NIF.
    Format::new(TaxId, &["#########"]).with_check(is_valid_portuguese_nif),
    // Sweden: personnummer.
    Format::new(NationalId, &["##########", "############"]).with_check(is_valid_personnummer),
    // The UK: National Insurance number, passport (the US's too), UTR, licence.
    Format::new(NationalId, &["@@######@"]).with_check(is_valid_nino)
        .with_distinctive(&["@@######@", "@@ ## ## ## @", "@@ ###### @"]),
    Format::new(Passport, &["*########"]),
    Format::new(TaxId, &["##########"]).with_check(is_valid_utr),
    Format::new(DrivingLicence, &["@****######@*#@@", "@****######@*#@@##"]).with_check(is_valid_british_licence)
        .with_distinctive(&["@****######@*#@@", "@**** ###### @*#@@"]),
    // The US: ITIN, and the states' licences that start with a letter.
    Format::new(TaxId, &["#########"]).with_check(is_valid_itin),
    Format::new(DrivingLicence, &["@#######", "@########", "@###########", "@############", "@##############"]),
];
