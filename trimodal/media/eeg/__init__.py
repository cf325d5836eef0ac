"""Reading EEG: every format becomes chunks of named scalp channels in microvolts."""

DEGRADATIONS: dict[str, str] = {
    "eeg_dead_channels": "trimodal.media.eeg.degradations:DeadChannels",
    "eeg_mains": "trimodal.media.eeg.degradations:Mains",
}
