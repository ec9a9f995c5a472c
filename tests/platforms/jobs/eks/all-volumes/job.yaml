kind: batch
pool: block
image: registry.example.com/train:1
serviceAccount: trainer
mounts: {/lustre: lustre, /homes: homes, /corpus: corpus, /exports: exports, /theirs: theirs, /fast: fast, /office: office}
output: /lustre
