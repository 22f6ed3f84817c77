"""The tasks that a caller can ask of a checkpoint, by transformers' names for them."""

FEATURE_EXTRACTION = "feature-extraction"
TEXT_GENERATION = "text-generation"
TRANSCRIPTION = "automatic-speech-recognition"

# The tasks of a base model, which has no head.
HEADLESS_TASKS = (FEATURE_EXTRACTION, "image-feature-extraction", "audio-feature-extraction")
# Each task's heads, as the middle of a name such as MODEL_FOR_MASKED_LM_MAPPING_NAMES.
HEADS = {
    "text-classification": ("SEQUENCE_CLASSIFICATION",),
    "token-classification": ("TOKEN_CLASSIFICATION",),
    "fill-mask": ("MASKED_LM",),
    "question-answering": ("QUESTION_ANSWERING",),
    TEXT_GENERATION: ("CAUSAL_LM",),
    "text2text-generation": ("SEQ_TO_SEQ_CAUSAL_LM",),
    "image-classification": ("IMAGE_CLASSIFICATION",),
    "object-detection": ("OBJECT_DETECTION",),
    "depth-estimation": ("DEPTH_ESTIMATION",),
    "image-segmentation": ("SEMANTIC_SEGMENTATION",),
    TRANSCRIPTION: ("CTC", "SPEECH_SEQ_2_SEQ"),
    "audio-classification": ("AUDIO_CLASSIFICATION",),
}
TASKS = (*HEADLESS_TASKS, *HEADS)
