"""Line-based transcripts: plain text, Word, subtitles and CHAT."""
