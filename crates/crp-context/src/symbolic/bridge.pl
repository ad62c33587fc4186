% Between lines of JSON and terms. Every decision is in the rules, whose path is the one argument.

:- use_module(library(http/json)).
:- dynamic budget/2, part/3, unit/4, text/2, required/1, evidence/2, fact/2.
:- initialization(main, main).

main([Rules]) :-
    forall(member(Stream, [user_input, user_output]), set_stream(Stream, encoding(utf8))),
    % What the rules print must not be taken for a reply.
    set_output(user_error),
    load_files(Rules, [encoding(utf8)]),
    statistics(errors, 0),
    rules_version(Version),
    reply(_{rules_version: Version}),
    serve.

serve :-
    read_line_to_string(user_input, Line),
    (   Line == end_of_file
    ->  true
    ;   catch(answer(Line, Reply), Error, failure(Error, Reply)),
        reply(Reply),
        serve
    ).

failure(Error, _{error: Text}) :-
    format(string(Text), "the rules raised ~W", [Error, [quoted(true), max_depth(8)]]).

reply(Dict) :-
    json_write_dict(user_output, Dict, [width(0)]),
    nl(user_output),
    flush_output(user_output).

answer(Line, Reply) :-
    atom_json_dict(Line, Input, []),
    (   snapshot((show(Input), compile(Lines, Rejected, State, Total, Warnings),
                  encode(Lines, Rejected, State, Total, Warnings, Reply)))
    ->  true
    ;   Reply = _{error: "compile/5 failed"}
    ).

% Ids and names become atoms, and texts strings. None of them is ever read as Prolog.
show(Input) :-
    forall(get_dict(Name, Input.budget, Value), assertz(budget(Name, Value))),
    forall(( member(Name, [task, user_message]), get_dict(Name, Input, Part) ),
           show_part(Name, Part)),
    forall(( member(Kind, [active_state, tool_metadata, recent_turns, memory_candidates, project_context_candidates]),
             get_dict(Kind, Input, Units),
             member(Unit, Units) ),
           show_unit(Kind, Unit)).

show_part(Name, Part) :-
    assertz(part(Name, Part.tokens, Part.text)).

show_unit(Kind, Unit) :-
    atom_string(Id, Unit.id),
    assertz(unit(Id, Kind, Unit.tokens, Unit.relevance)),
    assertz(text(Id, Unit.text)),
    forall(get_dict(required, Unit, true), assertz(required(Id))),
    forall(get_dict(evidence_ref, Unit, Source), assertz(evidence(Id, Source))),
    forall(( get_dict(terms, Unit, Terms), member([Name|Arguments], Terms) ),
           ( maplist([Text, Atom]>>atom_string(Atom, Text), [Name|Arguments], Atoms),
             Term =.. Atoms,
             assertz(fact(Id, Term)) )).

encode(Lines, Rejected, State, Total, Warnings, Reply) :-
    findall(_{id: Text, tokens: Tokens, reason: Reason},
            ( member(Id-Reason, Lines), unit(Id, _, Tokens, _), atom_string(Id, Text) ), Ledger),
    findall(_{id: Text, reason: Reason}, ( member(Id-Reason, Rejected), atom_string(Id, Text) ), Left),
    findall(Text, ( member(Id-_, Lines), unit(Id, tool_metadata, _, _), atom_string(Id, Text) ), Tools),
    findall(Text, ( member(Id-_, Lines), \+ unit(Id, tool_metadata, _, _), atom_string(Id, Text) ), Units),
    findall(Source, ( member(Id-_, Lines), evidence(Id, Source) ), Sources),
    list_to_set(Sources, Evidence),
    budget(target, Target),
    budget(limit, Limit),
    part(task, Protocol, _),
    part(user_message, User, _),
    Reply = _{selected_context_units: Units, selected_tool_ids: Tools, rejected_units_with_reasons: Left,
              ledger: _{state: State, target: Target, limit: Limit, protocol: Protocol, user: User,
                        lines: Ledger, total: Total},
              evidence_refs: Evidence, warnings: Warnings}.
