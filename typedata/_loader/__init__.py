"""`TypedLoader`, from the outside in.

loader         the `DataLoader` that users see; `config` reads its settings for each pass
runner         what lasts between passes: `epochs`, `seeds`, `checkpoints`, persistent workers
iterator       one pass, as the user's loop sees it
map_style      passes by index: `samplers`, `plans`, `buckets`, `lengths`
streams        passes over a stream; `stream_reader` is the workers' side
fetch          a worker's part: read, check and collate one batch
error_policy   what becomes of bad samples
ranks          dealing over `torch.distributed`
"""
