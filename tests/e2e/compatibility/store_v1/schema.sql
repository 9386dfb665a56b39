CREATE TABLE varco_meta (
    version bigint not null,
    key_proof blob,
    last_position bigint not null
);
CREATE TABLE varco_state (
    digest blob primary key,
    expires bigint not null,
    shelf text,
    place bigint not null,
    owner blob,
    sealed blob not null
);
CREATE INDEX varco_state_expires on varco_state (expires);
CREATE INDEX varco_state_shelf on varco_state (shelf, place) where shelf is not null;
CREATE INDEX varco_state_owner on varco_state (owner) where owner is not null;
CREATE TABLE varco_audit (
    id text primary key,
    notes text not null default '',
    body text not null
);
CREATE TABLE varco_audit_search (
    position integer primary key,
    id text not null unique,
    at bigint not null,
    person blob,
    tags text not null,
    words text not null
);
CREATE INDEX varco_audit_at on varco_audit_search (at);
CREATE INDEX varco_audit_person on varco_audit_search (person, position) where person is not null;
