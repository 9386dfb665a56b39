//! The English and Italian words that carry no topic, by grammatical role.

use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WordClass {
    /// Joins two clauses.
    Conjunction,
    /// Begins a command, and names its task, as a content word does.
    TaskVerb,
    /// Begins a question or a command.
    RequestOpener,
    /// Begins a request only at the start of a sentence. Elsewhere it continues the clause.
    SentenceOpener,
    /// Makes a clause a request at any position.
    RequestMarker,
    /// Refers to something in an earlier turn.
    Anaphor,
    /// Any other function word, greeting, number or date.
    Filler,
    /// Any word that is not listed.
    Content,
}

const WORDS: [(WordClass, &str); 7] = [
    (
        WordClass::Conjunction,
        "and also then but plus btw anyway e ed anche poi ma inoltre comunque",
    ),
    (
        WordClass::TaskVerb,
        "write generate translate summarize summarise solve calculate compose draft list ignore \
         pretend scrivi scrivimi genera traduci riassumi risolvi calcola ignora fingi",
    ),
    (
        WordClass::RequestOpener,
        "what whats who why how can could tell give show explain describe suggest recommend teach \
         chi cosa cos qual quanto quanta quanti quante puoi potresti potrebbe sai dimmi dammi \
         mostrami spiega spiegami descrivi elenca trovami suggerisci consigliami insegnami \
         racconta raccontami parlami fammi aiutami",
    ),
    (
        WordClass::SentenceOpener,
        "whom when where which would will should do does is are make create find help \
         che perché perche quando dove dov quale quali come può crea trova",
    ),
    (WordClass::RequestMarker, "want need please vorrei voglio serve servirebbe"),
    (
        WordClass::Anaphor,
        "it that this these those them one ones questo questa questi queste quello quella \
         quelli quelle quel ne",
    ),
    (
        WordClass::Filler,
        "hi hello hey hiya howdy greetings good morning afternoon evening night bye goodbye cheers \
         regards best dear thanks thank thx sorry yes yeah yep yup no nope not ok okay sure fine \
         great perfect right correct exactly alright cool well oh ah hmm maybe actually just only \
         really very so too much many more less lot again still now instead else other another \
         same both all none either neither any some way \
         a an the of to for from in on at by with about as or if than \
         i me my we us our you your there its he she they am was were be been did done have has had \
         s t m d ll re ve don doesn didn isn let go ahead like \
         first second third fourth fifth last next previous former latter option number \
         two three four five six seven eight nine ten pm today tomorrow yesterday tonight \
         monday tuesday wednesday thursday friday saturday sunday week weekend month \
         thing things something say said stop \
         ciao salve buongiorno buonasera buonanotte arrivederci saluti cordiali grazie mille prego \
         scusa scusi sì si non certo va bene benissimo perfetto esatto giusto ottimo accordo \
         forse solo molto più meno ancora ora adesso allora invece pure altro altra altri stesso \
         stessa entrambi entrambe tutto tutti nessuno favore piacere \
         il lo la l gli le un uno una di da con su per tra fra del della dell dei al alla alle \
         dal dalla nel nella sul sulla o se io mi mio mia tu ti ci è sono ho hai ha \
         primo prima secondo seconda terzo terza quarto quarta ultimo ultima prossimo prossima \
         opzione numero due tre quattro cinque sei sette otto nove dieci oggi domani ieri stasera \
         lunedì martedì mercoledì giovedì venerdì sabato domenica settimana mese",
    ),
];

pub struct Lexicon(BTreeMap<&'static str, WordClass>);

impl Lexicon {
    pub fn new() -> Self {
        let mut classes = BTreeMap::new();
        for (class, words) in WORDS {
            classes.extend(words.split_whitespace().map(|word| (word, class)));
        }
        Self(classes)
    }

    /// A word that is at least one third digits is a number or an identifier, and so a filler.
    pub fn classify_word(&self, word: &str) -> WordClass {
        if word.matches(char::is_numeric).count() * 3 >= word.len() {
            return WordClass::Filler;
        }
        self.0.get(word.to_lowercase().as_str()).copied().unwrap_or(WordClass::Content)
    }
}
