% What a window holds. During a call these are true:
%
%   budget(Name, N)                    target, limit and perhaps max_candidates
%   part(Name, Tokens, Text)           task and user_message, which always go in
%   unit(Id, Kind, Tokens, Relevance)  Kind is the name of the input's list that has it
%   text(Id, Text), required(Id), evidence(Id, Source)
%   fact(Id, Term)                     what is stored about it, such as entity(Kind, Name),
%                                      relation(Subject, Verb, Object) and link(Type, From, To)

rules_version("1.0.0").

% Admission. The first clause that holds gives the verdict. In used(Total, Candidates, Taken) are
% the tokens so far, the number of candidates taken, and the ids of all that were.

verdict(Id, _, take(required)) :-
    required(Id).
verdict(Id, _, leave(irrelevant)) :-
    unit(Id, _, _, Relevance),
    Relevance < 0.2.
verdict(Id, used(_, _, Taken), leave(duplicate)) :-
    \+ unit(Id, tool_metadata, _, _),
    text(Id, Text),
    text(Other, Text),
    memberchk(Other, Taken).
verdict(Id, used(_, Candidates, _), leave('too-many')) :-
    candidate(Id),
    budget(max_candidates, Most),
    Candidates >= Most.
verdict(Id, Used, leave('over-limit')) :-
    \+ fits(Id, Used, limit).
verdict(Id, Used, take('within-target')) :-
    fits(Id, Used, target).
verdict(Id, _, take(needed)) :-
    unit(Id, _, _, Relevance),
    Relevance >= 0.6.
verdict(_, _, leave('over-target')).

candidate(Id) :-
    unit(Id, Kind, _, _),
    memberchk(Kind, [memory_candidates, project_context_candidates]).

% The token budget.

fits(Id, used(Total, _, _), Bound) :-
    unit(Id, _, Tokens, _),
    budget(Bound, Most),
    Total + Tokens =< Most.

required_tokens(Sum) :-
    aggregate_all(sum(Tokens), ( part(_, Tokens, _) ; required(Id), unit(Id, _, Tokens, _) ), Sum).

state(Required, _, 'over-limit', ["what is required does not fit"]) :-
    budget(limit, Limit),
    Required > Limit.
state(_, Total, 'within-target', []) :-
    budget(target, Target),
    Total =< Target.
state(Required, Required, 'protocol-overhead', []).
state(_, _, 'justified-growth', []).

% compile(-Taken, -Left, -State, -Total, -Warnings), where Taken and Left are lists of Id-Reason.

compile(Taken, Left, State, Total, Warnings) :-
    findall(Rank-Id, rank(Id, Rank), Ranked),
    sort(1, @>=, Ranked, Sorted),
    pairs_values(Sorted, Ids),
    required_tokens(Required),
    foldl(admit, Ids, Verdicts, used(Required, 0, []), used(Total, _, _)),
    findall(Id-Reason, member(Id-take(Reason), Verdicts), Taken),
    findall(Id-Reason, member(Id-leave(Reason), Verdicts), Left),
    once(state(Required, Total, State, Warnings)).

rank(Id, Rank) :-
    unit(Id, _, _, Relevance),
    ( required(Id) -> Rank = 2.0 ; Rank is float(Relevance) ).

admit(Id, Id-Verdict, Before, After) :-
    once(verdict(Id, Before, Verdict)),
    ( Verdict = take(_) -> spend(Id, Before, After) ; After = Before ).

spend(Id, used(Total0, Candidates0, Taken), used(Total, Candidates, [Id|Taken])) :-
    unit(Id, _, Tokens, _),
    ( required(Id) -> Total = Total0 ; Total is Total0 + Tokens ),
    ( candidate(Id) -> Candidates is Candidates0 + 1 ; Candidates = Candidates0 ).
