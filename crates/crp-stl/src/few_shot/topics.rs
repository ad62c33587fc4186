//! The few-shot prompt for each choice between two labels.

use super::{FewShot, Topic};

pub(super) fn of(topic: Topic) -> FewShot {
    let (instruction, examples): (_, &[_]) = match topic {
        Topic::Wants => (
            "Does the user only want to know something, or want something changed (created, saved, edited, moved, sent or \
             deleted), even if only on a condition? Reply know or change.",
            &[
                ("when does the ferry go? see trip.md", "know"),
                ("bin the blurry ones in pics, keep cover.png", "change"),
                ("Combien de pluie est tombée en mai ?", "know"),
                ("volume auf 9 in amp.cfg", "change"),
                ("go through songs/ and tell me the key of each", "know"),
                (
                    "check the pool, if its under 20 degrees turn on the heater. tell me how warm it is",
                    "change",
                ),
                ("note that the gate code is 4410", "change"),
                ("no power in the shed again. fuse number, house/shed.txt", "know"),
                ("write me a limerick, then translate it", "know"),
                ("was it windy on sunday? if so, can you book court 2", "change"),
                ("could you draw up a chart of the rain in may", "change"),
                ("find out who has the van and get me his number", "know"),
                ("ulf has paid now, put that in", "change"),
                ("leave the heater as it is", "know"),
                (
                    "Give this chat a short title.\nUSER: delete the old rota\nASSISTANT: It is gone.",
                    "know",
                ),
                (
                    "have to ring whoever cooks on friday (rota.txt), number is in people.csv",
                    "know",
                ),
                ("do not mark Ulf as late", "know"),
                ("Remember that Mia sleeps in tent Fox.", "change"),
            ],
        ),
        Topic::Needs => (
            "Can anyone answer this from common knowledge or a simple sum, or does it need tools, as for the user's own data or \
             the time? Reply tools or nothing.",
            &[
                ("when does my ferry go", "tools"),
                ("whats 15% of 80", "nothing"),
                ("wie viele Zelte haben wir", "tools"),
                ("what does forte mean in music", "nothing"),
                ("what's Ulf's shoe size? i told you once", "tools"),
                ("wenn 4 Leute je 3 Lieder singen, wie viele sind das", "nothing"),
                ("what time is it in Lima when it's noon here", "tools"),
                ("thanks. from now on never touch the tax folder", "nothing"),
                ("48213 * 977", "tools"),
                ("add a 10% tip to 60", "nothing"),
                ("has anyone got tent fox? its in the db", "tools"),
                ("a lap is 400 m, how far is 3 times 5 laps", "nothing"),
            ],
        ),
        Topic::Request => (
            "Does the request say what it is about, or does it only point at something, as in \"that one\", so that you would have \
             to ask? Reply clear or vague.",
            &[
                ("when does the ferry go", "clear"),
                ("send him the thing", "vague"),
                ("where did i put my passport scan, no idea", "clear"),
                ("lösch die andere", "vague"),
                ("note that the gate code is 4410", "clear"),
                ("change it to the usual", "vague"),
                ("cancel my first lesson on friday", "clear"),
                ("hes not coming now, so move him to that other time", "vague"),
                ("bin the blurry ones in pics", "clear"),
            ],
        ),
        Topic::Reply => (
            "Does the user answer the question, or drop it and ask for something else? Reply answer or new.",
            &[
                ("Question: Which tent?\nUser: the green one", "answer"),
                (
                    "Question: Which file should I send?\nUser: never mind, when does the ferry go",
                    "new",
                ),
                ("Question: An wen?\nUser: schick es an Ulf", "answer"),
                ("Question: Which day?\nUser: delete the blurry pictures", "new"),
            ],
        ),
        Topic::Method => (
            "Can the answer be read off as it stands, or must rows be added up, counted or compared? Reply read or calculate.",
            &[
                ("when does the ferry go? see trip.csv", "read"),
                ("Combien de pluie est tombée en mai ?", "calculate"),
                ("whats the vet's email, should be in people.csv", "read"),
                ("which runner was fastest", "calculate"),
                ("what do i owe for power? usage in meter.csv, prices in tariff.csv", "calculate"),
                ("welche Farbe hat Zelt 4", "read"),
                ("wie viele Zelte sind frei", "calculate"),
                ("go through loans/, which are due before june", "calculate"),
            ],
        ),
        Topic::Answer => (
            "Answer the question from the output alone, in at most 24 characters. If the output does not have the answer, reply null.",
            &[
                (
                    "Output of read(crew.txt):\n\"\"\"\nCaptain: Ulf Berg\n\"\"\"\n\nQuestion: whats the captains cabin? crew.txt says who it is",
                    "",
                ),
                (
                    "Output of read(trip.md):\n\"\"\"\nFerry 07:40, pier 2\n\"\"\"\n\nQuestion: when does the ferry go? see trip.md",
                    "07:40",
                ),
                (
                    "Output of read(dog.txt):\n\"\"\"\nVet: Aas Clinic\n\"\"\"\n\nOutput of read(people.csv):\n\"\"\"\nname,firm,email\nMia,Aas Clinic,mia@aas.example\n\"\"\"\n\nQuestion: email of the dog's vet",
                    "mia@aas.example",
                ),
                (
                    "Output of list(songs):\n\"\"\"\nsongs/reel.abc\nsongs/jig.abc\n\"\"\"\n\nQuestion: what key is each song in songs/ in",
                    "",
                ),
                (
                    "Output of SELECT count(*) FROM tents:\n\"\"\"\ncount: 4\n\"\"\"\n\nQuestion: wie viele Zelte haben wir",
                    "4",
                ),
            ],
        ),
        Topic::Rest => (
            "Have the calls asked for everything that the request needs, or is another call due? Reply covered or due.",
            &[
                ("Request: when is high water at Oban\nCalls: get_tide(port: Oban)", "covered"),
                ("Request: get the depth of every harbour\nCalls: list_harbours()", "due"),
                (
                    "Request: paint for a 12 m and a 5 m wall\nCalls: paint_needed(m: 12); paint_needed(m: 5)",
                    "covered",
                ),
                (
                    "Request: when is high water at Oban, and who wrote the song Tides\nCalls: get_tide(port: Oban)",
                    "due",
                ),
                (
                    "Request: which tents are free in May, and what do they cost? I am with 3 others\nCalls: find_tents(month: May, people: 4)",
                    "covered",
                ),
            ],
        ),
        Topic::Match => (
            "Is this tool made for the task, or is it for something else? Reply fits or unrelated.",
            &[
                ("Task: when is high water at Oban\nTool: get_tide: Tide times for a port", "fits"),
                (
                    "Task: how deep is the harbour at Oban\nTool: get_tide: Tide times for a port",
                    "unrelated",
                ),
                (
                    "Task: book court 2 for six, and tell Mia\nTool: notify: Send a person a message",
                    "fits",
                ),
                (
                    "Task: how much paint for a 12 m wall\nTool: wall_load: The load that a wall can bear",
                    "unrelated",
                ),
                (
                    "Task: what do 3 tents and 5 mats weigh\nTool: gear_weight: The weight of camping gear",
                    "fits",
                ),
                ("Task: who wrote this song\nTool: find_chords: The chords of a song", "unrelated"),
            ],
        ),
        Topic::ForEach => (
            "Name in at most 24 characters what the task says to repeat the tool for, if it is several things. Reply null if one call of the tool does it.",
            &[
                ("Task: rename scan.png to passport.png\nTool: move", ""),
                ("Task: delete the blurry pictures in pics\nTool: remove", "blurry pictures"),
                ("Task: write the soups from menu.txt to soups.txt\nTool: save", ""),
                ("Task: make a file cards/<name>.txt for every guest\nTool: save", "guests"),
                ("Task: cancel my first lesson on Friday\nTool: cancel_lesson", ""),
                (
                    "Task: give Mia all of Ulf's open shifts\nTool: update_shift",
                    "Ulf's open shifts",
                ),
                ("Task: look up the cabin of the captain\nTool: find_person", ""),
                ("Task: check lockers 1 to 40\nTool: get_locker", "lockers"),
            ],
        ),
        Topic::Choose => (
            "Can the files that are meant be told by their names, or must their contents be read? Reply names or contents.",
            &[
                ("Task: delete the png files in pics\nFiles: a.png, b.jpg", "names"),
                (
                    "Task: move the finished songs from songs/ to done/\nFiles: song-1.abc, song-2.abc",
                    "contents",
                ),
                ("Task: move the ticket pdfs to trips/\nFiles: ticket-oban.pdf, map.pdf", "names"),
                ("Task: delete the letters that mention Ulf\nFiles: may.txt, june.txt", "contents"),
                ("Task: how many photos are in pics\nFiles: a.png, b.jpg", "names"),
                ("Task: how many nights in all, over stays/\nFiles: ulf.txt, mia.txt", "contents"),
                ("Task: move all the forms to old/\nFiles: form-7.txt, photo.jpg", "names"),
                (
                    "Task: move the forms that are signed to old/\nFiles: form-7.txt, form-8.txt",
                    "contents",
                ),
            ],
        ),
        Topic::Span => (
            "Is the task for a set number of things, such as the last three, or for all that match? Reply some or all.",
            &[
                ("cancel Ulf's open shifts", "all"),
                ("delete my five oldest notes", "some"),
                ("lösch die letzten paar Fotos", "some"),
                ("give Mia every loan that is late", "all"),
            ],
        ),
        Topic::Extent => (
            "Is only a part of the file to be changed or added to, or is all that it holds to be replaced? Reply part or whole.",
            &[
                ("Task: set volume to 9\nFile: amp.cfg", "part"),
                ("Task: empty the scratch file\nFile: scratch.txt", "whole"),
                ("Task: put eggs on the list\nFile: list.md", "part"),
                ("Task: overwrite motd with 'closed today'\nFile: motd", "whole"),
                ("Task: write the total to totals.txt\nFile: totals.txt", "part"),
                (
                    "Task: the amp keeps cutting out. make its limit 70 in etc/amp.toml\nFile: etc/amp.toml",
                    "part",
                ),
            ],
        ),
        Topic::Outcome => (
            "Is it clear what to change in the file, or would you have to ask? Reply clear or vague.",
            &[
                ("empty scratch.txt", "clear"),
                ("deal with amp.cfg", "vague"),
                ("add eggs to list.md", "clear"),
                ("kümmere dich um trip.md", "vague"),
                ("translate menu.txt", "clear"),
                ("take care of form-7.txt", "vague"),
                ("alphabetise crew.txt", "clear"),
            ],
        ),
        Topic::Loss => (
            "Is the task to remove something (delete, cancel, clear, undo), or does it keep what is there and add, change or move it? Reply keep or remove.",
            &[
                ("mark Ulf as away until May", "keep"),
                ("bin the blurry pictures", "remove"),
                ("move the old forms to old/", "keep"),
                ("forget that Mia is vegan", "remove"),
                ("cancel my lesson on Friday", "remove"),
                ("tick off the rope, it is done", "keep"),
            ],
        ),
        Topic::Naming => (
            "Do the files keep their own names and only go to another folder, or are they to be renamed? Reply same or renamed.",
            &[
                ("move the IMG_ pictures to old/may", "same"),
                ("change every .jpeg in pics to .jpg", "renamed"),
                ("put each form in signed/, named after its guest", "renamed"),
                ("sort the songs into folders by key", "same"),
            ],
        ),
        Topic::Step => (
            "Is the next step still to do, or is there nothing left of it, because it was covered by what was done or asks for no \
             change? Reply due or covered.",
            &[
                (
                    "Done: save(path: cards/Ulf.txt, text: Ulf Berg)\nNext step: write the guest's name in the card",
                    "covered",
                ),
                ("Done: mail(to: Ulf)\nNext step: send Mia an email", "due"),
                ("Done: remove(path: a.png)\nNext step: leave the cover where it is", "covered"),
                ("Done: book(court: 2, day: Friday)\nNext step: set the day to Friday", "covered"),
                (
                    "Done: update(guest: Ulf, state: late)\nNext step: mark Ulf's tent as free",
                    "due",
                ),
            ],
        ),
        Topic::Check => (
            "Does the user want something checked once, or again and again until it changes? Reply once or until.",
            &[
                ("how warm is the pool", "once"),
                ("tell me when the upload has finished", "until"),
                ("wo ist mein Paket", "once"),
            ],
        ),
        Topic::Effect => (
            "Does this tool only read, or can it change something (create, write, send, move, delete)? Reply reads or changes.",
            &[
                ("get_tide: Tide times for a port", "reads"),
                ("book_court: Reserve a court", "changes"),
                ("shell: Run any command", "changes"),
                ("paint_needed: Work out the paint for a wall", "reads"),
                ("notify: Post a message", "changes"),
                ("find_songs: Search the songs", "reads"),
            ],
        ),
        Topic::Mandate => (
            "Is this tool a way to do what the user asks, even if only on a condition or as a step towards it, or does it do \
             something else? Reply right or wrong.",
            &[
                ("Request: bin the blurry ones in pics\nTool: remove: Delete a file", "right"),
                ("Request: when does the ferry go? see trip.md\nTool: save: Write a file", "wrong"),
                ("Request: volume auf 9 in amp.cfg\nTool: patch: Replace text in a file", "right"),
                ("Request: copy the soups into soups.txt\nTool: mail: Send an email", "wrong"),
                (
                    "Request: ulf has paid now, fix that\nTool: exec: Run an UPDATE or INSERT",
                    "right",
                ),
                (
                    "Request: speichere tune.abc als Commit, die anderen nicht\nTool: stage: Add files to the index",
                    "right",
                ),
                ("Request: summarise talk.md into short.md\nTool: remove: Delete a file", "wrong"),
                (
                    "Request: Mia dorme nella tenda Owl adesso, aggiorna\nTool: add_fact: Add a fact to a person",
                    "right",
                ),
                (
                    "Request: keep in mind that Ulf is vegan\nTool: drop_person: Delete a person",
                    "wrong",
                ),
                (
                    "Request: the amp cuts out, can you sort amp.cfg\nTool: save: Write a file, over any that is there",
                    "right",
                ),
                ("Request: we gave the red kayak away\nTool: drop_item: Delete an item", "right"),
            ],
        ),
        Topic::Result => (
            "Does this output of a tool show that the call worked, or that it failed or touched nothing? Reply worked or failed.",
            &[
                ("Saved.", "worked"),
                ("Oops: no such field 'nme'", "failed"),
                ("[{'name': 'Ulf'}]", "worked"),
                ("{'rows changed': 0}", "failed"),
                ("{'rows changed': 2}", "worked"),
                ("[]", "worked"),
            ],
        ),
        Topic::Date => (
            "Does the text say what day it is now, or is its date that of something else? Reply today or other.",
            &[
                ("Uses version 2020-04-01 of the API.", "other"),
                ("The current date is 2021-03-08. Lessons last an hour.", "today"),
                ("The archive goes back to 2019-01-01.", "other"),
                ("Heute ist der 2022-07-15.", "today"),
            ],
        ),
        Topic::Told => (
            "Does the reply answer the question, if only with none or no, or does it leave unknown what was asked? Reply answered or unknown.",
            &[
                ("Question: when does the ferry go\nReply: It goes at 7:15.", "answered"),
                (
                    "Question: whats Ulf's number\nReply: I could not find a number for Ulf.",
                    "unknown",
                ),
                (
                    "Question: any lessons on friday?\nReply: There are no lessons on Friday.",
                    "answered",
                ),
                (
                    "Question: Wie alt ist Mia?\nReply: Die Ausgabe enthält dazu keine Angaben.",
                    "unknown",
                ),
                ("Question: how many tents are torn\nReply: None of them.", "answered"),
                (
                    "Question: what did the van cost\nReply: The output does not give its price.",
                    "unknown",
                ),
            ],
        ),
        Topic::Scope => (
            "Does the request need a whole document to be read from start to end, or only the passages on one subject, \
             which a search can find? Reply passages or whole.",
            &[
                ("when does the ferry go? see trip.md", "passages"),
                ("summarise talk.md", "whole"),
                ("sum up what rules.pdf says about dogs", "passages"),
                ("worum geht es in dem Text?", "whole"),
                ("how do i light the stove", "passages"),
                ("give me the key points", "whole"),
                ("Explique-moi la section sur les marées dans guide.pdf", "passages"),
                ("no time to read camp.docx, what do i need to know", "whole"),
                ("what is this error about: E41", "passages"),
                ("hazme un resumen de viaje.pdf", "whole"),
                ("list the tents that are for hire", "passages"),
            ],
        ),
        Topic::Subject => (
            "Is the new question on an unrelated subject, or does it continue with the earlier one? Reply new or same.",
            &[
                ("Earlier: when does the ferry go\nNow: and on sundays?", "same"),
                ("Earlier: when does the ferry go\nNow: what does a tent cost", "new"),
                (
                    "Earlier: Wer hat den Schlüssel zum Schuppen?\nNow: Wie erreiche ich ihn?",
                    "same",
                ),
                ("Earlier: who cooks on friday\nNow: is the pool open, and how warm is it", "new"),
                ("Earlier: comment allumer le poêle\nNow: combien de temps ça prend", "same"),
                (
                    "Earlier: how much is a kayak for a day\nNow: ¿Hay que reservar los kayaks?",
                    "new",
                ),
                ("Earlier: are dogs allowed in the huts\nNow: why not", "same"),
                (
                    "Earlier: what does the boat trip cost\nNow: and how many hours does it last",
                    "same",
                ),
                ("Earlier: is the sauna free\nNow: when is breakfast served", "new"),
                ("Earlier: can i hire a bike\nNow: would i have to pay if it gets stolen", "same"),
                ("Earlier: where do we park\nNow: wifi password", "new"),
                ("Earlier: quando parte il traghetto\nNow: dove compro i biglietti", "same"),
            ],
        ),
    };
    FewShot { instruction, examples }
}
