;; A policy for `varco:policy@1.0.0`. It declares every interface of that version itself, so it does
;; not change with `wit/policy.wit` or the SDK. Do not edit its types.
;;
;; `check` blocks a user's third event in an hour, flags and replaces the phrase "blue heron", and
;; returns its settings, two event fields and its previous note as labels.
(component
  (import "varco:policy/types@1.0.0" (instance $types
    (type $layer-definition (enum "perimeter" "input" "tool-call" "tool-result" "output"))
    (export "layer" (type $layer (eq $layer-definition)))
    (type $caller-definition (record
      (field "tenant" (option string))
      (field "user" (option string))
      (field "key" (option string))
      (field "roles" (list string))
      (field "agent" (option string))
      (field "conversation" (option string))
      (field "language" (option string))
      (field "attributes" (option string))))
    (export "caller" (type $caller (eq $caller-definition)))
    (type $text-kind-definition (enum "prose" "key" "number"))
    (export "text-kind" (type $text-kind (eq $text-kind-definition)))
    (type $text-definition (record (field "kind" $text-kind) (field "value" string)))
    (export "text" (type $text (eq $text-definition)))
    (type $tool-definition (record
      (field "name" string)
      (field "arguments" string)
      (field "result" (option string))
      (field "failed" bool)))
    (export "tool" (type $tool (eq $tool-definition)))
    (type $event-definition (record
      (field "layer" $layer)
      (field "caller" $caller)
      (field "labels" (list (tuple string string)))
      (field "texts" (list $text))
      (field "bytes" u64)
      (field "tool" (option $tool))
      (field "relayed" bool)
      (field "user-message" (option string))
      (field "reason" (option string))
      (field "confidence" (option f64))))
    (export "event" (type (eq $event-definition)))
    (type $span-definition (record (field "text" u32) (field "start" u32) (field "end" u32)))
    (export "span" (type $span (eq $span-definition)))
    (type $outcome-definition (enum "allow" "flag" "hold" "block"))
    (export "outcome" (type $outcome (eq $outcome-definition)))
    (type $decider-definition (enum "operator" "user" "both"))
    (export "decider" (type $decider (eq $decider-definition)))
    (type $finding-definition (record
      (field "kind" string)
      (field "span" (option $span))
      (field "score" (option f64))
      (field "detail" (option string))
      (field "quotable" bool)))
    (export "finding" (type $finding (eq $finding-definition)))
    (type $edit-definition (record (field "span" $span) (field "replacement" string)))
    (export "edit" (type $edit (eq $edit-definition)))
    (type $verdict-definition (record
      (field "outcome" $outcome)
      (field "decider" $decider)
      (field "reason" (option string))
      (field "message" (list (tuple string string)))
      (field "retry-after" (option u64))
      (field "findings" (list $finding))
      (field "edits" (list $edit))
      (field "labels" (list (tuple string string)))))
    (export "verdict" (type (eq $verdict-definition)))))
  (alias export $types "layer" (type $layer))
  (alias export $types "event" (type $event))
  (alias export $types "span" (type $span))
  (alias export $types "verdict" (type $verdict))

  (import "varco:policy/patterns@1.0.0" (instance $patterns
    (type $pattern-definition (variant (case "regex" string) (case "phrase" string)))
    (export "pattern" (type $pattern (eq $pattern-definition)))
    (type $match-definition (record (field "pattern" u32) (field "span" $span)))
    (export "match" (type $match (eq $match-definition)))
    (export "compile" (func (param "patterns" (list $pattern)) (result (result u32 (error string)))))
    (export "find" (func (param "set" u32) (result (list $match))))
    (export "find-in" (func (param "set" u32) (param "text" string) (result (list $match))))))
  (alias export $patterns "pattern" (type $pattern))

  (import "varco:policy/log@1.0.0" (instance
    (export "write" (func (param "line" string)))))

  (import "varco:policy/clock@1.0.0" (instance
    (type $date-definition (record (field "year" s16) (field "month" u8) (field "day" u8)))
    (export "date" (type $date (eq $date-definition)))
    (export "today" (func (result $date)))))

  (import "varco:policy/counters@1.0.0" (instance $counters
    (type $scope-definition (enum "user" "key" "agent" "tenant"))
    (export "scope" (type $scope (eq $scope-definition)))
    (type $period-definition (enum "day" "week" "month" "year"))
    (export "period" (type $period (eq $period-definition)))
    (type $window-definition (variant (case "seconds" u32) (case "calendar" $period)))
    (export "window" (type $window (eq $window-definition)))
    (type $claim-definition (record
      (field "name" string)
      (field "scope" $scope)
      (field "window" $window)
      (field "amount" u64)
      (field "limit" u64)
      (field "floor" (option u64))))
    (export "claim" (type $claim (eq $claim-definition)))
    (export "reserve" (func (param "claim" $claim) (result (result (error (option u64))))))
    (export "attempt" (func (param "claim" $claim) (result (result (error (option u64))))))))

  (import "varco:policy/memory@1.0.0" (instance $memory
    (export "get" (func (result (option string))))
    (export "set" (func (param "note" string)))))

  (import "varco:policy/facts@1.0.0" (instance
    (export "get" (func (param "name" string) (result (option string))))))

  (import "varco:policy/model@1.0.0" (instance
    (type $question-definition (record
      (field "model" (option string))
      (field "instructions" string)
      (field "text" string)
      (field "schema" string)
      (field "wait-ms" u32)))
    (export "question" (type $question (eq $question-definition)))
    (export "ask" (func (param "question" $question) (result string)))))

  (type $description (record
    (field "name" string)
    (field "version" string)
    (field "summary" string)
    (field "layers" (list $layer))
    (field "settings-schema" string)))
  (type $trigger (variant (case "matches" u32) (case "larger-than" u64) (case "tool" string)))
  (type $streaming (record
    (field "reach" (list $pattern))
    (field "stand-ins" (list (tuple char char)))
    (field "replacements" (list string))))
  (type $setup (record
    (field "layers" (list $layer))
    (field "triggers" (list $trigger))
    (field "models" (list (option string)))
    (field "streaming" (option $streaming))
    (field "pseudonymizes" bool)
    (field "may-run-beside-model" bool)))

  ;; The memory is in a module of its own, because the imports are lowered into it before `$policy`
  ;; is instantiated.
  (core module $allocator
    (memory (export "memory") 2)
    (global $heap_end (mut i32) (i32.const 1024))
    ;; A bump allocator. Its blocks are 8-byte aligned and zeroed, because none is reused.
    (func (export "realloc") (param i32 i32 i32) (param $size i32) (result i32)
      (global.get $heap_end)
      (global.set $heap_end (i32.and
        (i32.add (global.get $heap_end) (i32.add (local.get $size) (i32.const 7)))
        (i32.const -8))))
    (data (i32.const 0) "codename")
    (data (i32.const 16) "1.2.3")
    (data (i32.const 32) "Hides a codename.")
    (data (i32.const 64) "\01\04") ;; The layers `input` and `output`.
    (data (i32.const 80) "{\"type\":\"object\"}")
    (data (i32.const 112) "`settings` is empty")
    (data (i32.const 144) "blue heron")
    (data (i32.const 160) "[HIDDEN]")
    (data (i32.const 176) "limit exceeded")
    (data (i32.const 192) "settings")
    (data (i32.const 208) "user")
    (data (i32.const 224) "reason")
    (data (i32.const 240) "previous_text"))
  (core instance $allocator (instantiate $allocator))
  (alias core export $allocator "memory" (core memory $heap))
  (alias core export $allocator "realloc" (core func $realloc))

  (core func $compile (canon lower (func $patterns "compile") (memory $heap) (realloc $realloc)))
  (core func $find (canon lower (func $patterns "find") (memory $heap) (realloc $realloc)))
  (core func $attempt (canon lower (func $counters "attempt") (memory $heap)))
  (core func $get_note (canon lower (func $memory "get") (memory $heap) (realloc $realloc)))
  (core func $set_note (canon lower (func $memory "set") (memory $heap)))

  ;; Field offsets are those of the canonical ABI. A string or a list is an address and a length.
  (core module $policy
    (import "allocator" "memory" (memory 2))
    (import "allocator" "realloc" (func $realloc (param i32 i32 i32 i32) (result i32)))
    (import "host" "compile" (func $compile (param i32 i32 i32)))
    (import "host" "find" (func $find (param i32 i32)))
    (import "host" "attempt" (func $attempt (param i32 i32 i32 i32 i32 i64 i64 i32 i64 i32)))
    (import "host" "get_note" (func $get_note (param i32)))
    (import "host" "set_note" (func $set_note (param i32 i32)))

    ;; `configure` sets these, and `check` reads them from the snapshot.
    (global $pattern_set (mut i32) (i32.const -1))
    (global $settings (mut i32) (i32.const 0))
    (global $settings_length (mut i32) (i32.const 0))

    (func $allocate (param $size i32) (result i32)
      (call $realloc (i32.const 0) (i32.const 0) (i32.const 8) (local.get $size)))

    ;; Writes a string or a list at `$base + $offset`.
    (func $store_slice (param $base i32) (param $offset i32) (param $address i32) (param $length i32)
      (local.set $base (i32.add (local.get $base) (local.get $offset)))
      (i32.store (local.get $base) (local.get $address))
      (i32.store offset=4 (local.get $base) (local.get $length)))

    ;; Returns the address and the length of the `option<string>` at `$option`; `none` is empty.
    (func $load_optional_string (param $option i32) (result i32 i32)
      (if (result i32 i32) (i32.load8_u (local.get $option))
        (then (i32.load offset=4 (local.get $option)) (i32.load offset=8 (local.get $option)))
        (else (i32.const 0) (i32.const 0))))

    (func (export "describe") (result i32)
      (local $description i32)
      (local.set $description (call $allocate (i32.const 40)))
      (call $store_slice (local.get $description) (i32.const 0) (i32.const 0) (i32.const 8))
      (call $store_slice (local.get $description) (i32.const 8) (i32.const 16) (i32.const 5))
      (call $store_slice (local.get $description) (i32.const 16) (i32.const 32) (i32.const 17))
      (call $store_slice (local.get $description) (i32.const 24) (i32.const 64) (i32.const 2))
      (call $store_slice (local.get $description) (i32.const 32) (i32.const 80) (i32.const 17))
      (local.get $description))

    (func (export "configure") (param $json i32) (param $json_length i32) (result i32)
      (local $result i32)
      (local $pattern i32)
      (local $compiled i32)
      (local.set $result (call $allocate (i32.const 60)))
      ;; Two bytes of JSON are `{}`.
      (if (i32.eq (local.get $json_length) (i32.const 2))
        (then
          (i32.store8 (local.get $result) (i32.const 1))
          (call $store_slice (local.get $result) (i32.const 4) (i32.const 112) (i32.const 19))
          (return (local.get $result))))
      (global.set $settings (local.get $json))
      (global.set $settings_length (local.get $json_length))

      (local.set $pattern (call $allocate (i32.const 12)))
      (i32.store8 (local.get $pattern) (i32.const 1)) ;; `phrase`
      (call $store_slice (local.get $pattern) (i32.const 4) (i32.const 144) (i32.const 10))
      (local.set $compiled (call $allocate (i32.const 12)))
      (call $compile (local.get $pattern) (i32.const 1) (local.get $compiled))
      (global.set $pattern_set (i32.load offset=4 (local.get $compiled)))

      ;; `setup.layers` is `[input]`. The other fields are empty.
      (call $store_slice (local.get $result) (i32.const 4) (i32.const 64) (i32.const 1))
      (local.get $result))

    (func $block_if_over_limit (param $verdict i32)
      (local $result i32)
      (local.set $result (call $allocate (i32.const 24)))
      (call $attempt
        (i32.const 0) (i32.const 8) ;; `name`
        (i32.const 0) ;; `scope`: `user`
        (i32.const 0) (i32.const 3600) ;; `window`: `seconds(3600)`
        (i64.const 1) ;; `amount`
        (i64.const 2) ;; `limit`
        (i32.const 0) (i64.const 0) ;; `floor`: `none`
        (local.get $result))
      (if (i32.load8_u (local.get $result))
        (then
          (i32.store8 (local.get $verdict) (i32.const 3)) ;; `outcome`: `block`
          (i32.store8 offset=4 (local.get $verdict) (i32.const 1)) ;; `reason`
          (call $store_slice (local.get $verdict) (i32.const 8) (i32.const 176) (i32.const 14))
          (memory.copy ;; `retry-after`
            (i32.add (local.get $verdict) (i32.const 24))
            (i32.add (local.get $result) (i32.const 8))
            (i32.const 16)))))

    (func $flag_first_match (param $verdict i32)
      (local $matches i32)
      (local $span i32)
      (local $finding i32)
      (local $edit i32)
      (local.set $matches (call $allocate (i32.const 8)))
      (call $find (global.get $pattern_set) (local.get $matches))
      (if (i32.eqz (i32.load offset=4 (local.get $matches))) (then (return)))
      (local.set $span (i32.add (i32.load (local.get $matches)) (i32.const 4)))

      (local.set $finding (call $allocate (i32.const 56)))
      (call $store_slice (local.get $finding) (i32.const 0) (i32.const 0) (i32.const 8)) ;; `kind`
      (i32.store8 offset=8 (local.get $finding) (i32.const 1)) ;; `span`
      (memory.copy (i32.add (local.get $finding) (i32.const 12)) (local.get $span) (i32.const 12))
      (i32.store8 offset=24 (local.get $finding) (i32.const 1)) ;; `score`
      (f64.store offset=32 (local.get $finding) (f64.const 0.5))

      (local.set $edit (call $allocate (i32.const 20)))
      (memory.copy (local.get $edit) (local.get $span) (i32.const 12))
      (call $store_slice (local.get $edit) (i32.const 12) (i32.const 160) (i32.const 8))

      (i32.store8 (local.get $verdict) (i32.const 1)) ;; `outcome`: `flag`
      (call $store_slice (local.get $verdict) (i32.const 40) (local.get $finding) (i32.const 1))
      (call $store_slice (local.get $verdict) (i32.const 48) (local.get $edit) (i32.const 1)))

    (func $set_labels (param $verdict i32) (param $event i32)
      (local $labels i32)
      (local $note i32)
      (local.set $note (call $allocate (i32.const 12)))
      (call $get_note (local.get $note))
      (local.set $labels (call $allocate (i32.const 64)))
      ;; "settings"
      (call $store_slice (local.get $labels) (i32.const 0) (i32.const 192) (i32.const 8))
      (call $store_slice (local.get $labels) (i32.const 8)
        (global.get $settings) (global.get $settings_length))
      ;; "user": `event.caller.user`
      (call $store_slice (local.get $labels) (i32.const 16) (i32.const 208) (i32.const 4))
      (call $store_slice (local.get $labels) (i32.const 24)
        (call $load_optional_string (i32.add (local.get $event) (i32.const 16))))
      ;; "reason": `event.reason`
      (call $store_slice (local.get $labels) (i32.const 32) (i32.const 224) (i32.const 6))
      (call $store_slice (local.get $labels) (i32.const 40)
        (call $load_optional_string (i32.add (local.get $event) (i32.const 172))))
      ;; "previous_text"
      (call $store_slice (local.get $labels) (i32.const 48) (i32.const 240) (i32.const 13))
      (call $store_slice (local.get $labels) (i32.const 56)
        (call $load_optional_string (local.get $note)))
      (call $store_slice (local.get $verdict) (i32.const 56) (local.get $labels) (i32.const 4)))

    (func (export "check") (param $event i32) (result i32)
      (local $result i32)
      (local $verdict i32)
      (local $first_text i32)
      (local.set $result (call $allocate (i32.const 72)))
      (local.set $verdict (i32.add (local.get $result) (i32.const 8)))
      (call $set_labels (local.get $verdict) (local.get $event))
      (call $flag_first_match (local.get $verdict))
      (call $block_if_over_limit (local.get $verdict))
      (local.set $first_text (i32.load offset=104 (local.get $event)))
      (call $set_note
        (i32.load offset=4 (local.get $first_text))
        (i32.load offset=8 (local.get $first_text)))
      (local.get $result)))
  (core instance $policy (instantiate $policy
    (with "allocator" (instance $allocator))
    (with "host" (instance
      (export "compile" (func $compile))
      (export "find" (func $find))
      (export "attempt" (func $attempt))
      (export "get_note" (func $get_note))
      (export "set_note" (func $set_note))))))

  (func $describe (result $description)
    (canon lift (core func $policy "describe") (memory $heap)))
  (func $configure (param "settings" string) (result (result $setup (error string)))
    (canon lift (core func $policy "configure") (memory $heap) (realloc $realloc)))
  (func $check (param "event" $event) (result (result $verdict (error string)))
    (canon lift (core func $policy "check") (memory $heap) (realloc $realloc)))
  (instance $exports
    (export "description" (type $description))
    (export "trigger" (type $trigger))
    (export "streaming" (type $streaming))
    (export "setup" (type $setup))
    (export "describe" (func $describe))
    (export "configure" (func $configure))
    (export "check" (func $check)))
  (export "varco:policy/policy@1.0.0" (instance $exports)))
