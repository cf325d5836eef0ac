"""Reading EEG: every format becomes chunks of named scalp channels in microvolts."""

DAMAGES: dict[str, str] = {
    "eeg_dead_channels": "trimodal.media.eeg.damages:DeadChannels",
    "eeg_mains": "trimodal.media.eeg.damages:Mains",
}
