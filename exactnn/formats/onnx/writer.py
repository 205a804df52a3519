NOTE_KEY = "exactnn.note"
