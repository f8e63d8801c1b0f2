package home

// DraftPrefix starts the names of what a peer keeps outside its home: results
// on their way into a user's folder. No job takes those for the user's files.
const DraftPrefix = ".moyai-new-"
