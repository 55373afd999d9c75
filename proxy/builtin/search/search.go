// Package search ranks tools for a query, by BM25 over their stemmed words.
package search

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
)

// BM25's usual constants: how soon a repeated word stops counting, and how much length does.
const saturation, lengthWeight = 1.2, 0.75

// Index is safe for concurrent use.
type Index struct {
	tools         []*adapters.Tool
	postings      map[string][]posting
	names         [][]string // the stems of each tool's name
	synonymGroups map[string]synonymGroup
}

type posting struct {
	tool  int
	score float64
}

// New indexes tools. Of two that score the same, the earlier comes first.
func New(tools []*adapters.Tool) *Index {
	index, stems := &Index{tools, map[string][]posting{}, make([][]string, len(tools)), indexSynonymGroups()}, stemmer{}
	lengths, total := make([]float64, len(tools)), 0.0
	for i, tool := range tools {
		counts := map[string]float64{}
		add := func(weight float64, text string) {
			for _, stem := range stems.stemWords(text) {
				counts[stem] += weight
				lengths[i] += weight
				if family, ok := index.synonymGroups[stem]; ok {
					counts[family.key] += weight
				}
			}
		}
		index.names[i] = stems.stemWords(tool.Name)
		add(3, tool.Name)
		add(1, tool.Title+" "+tool.Module)
		add(0.7, tool.Description)
		// A record's many fields must not outweigh its name.
		arguments := tool.ListArgumentNames()
		add(1/float64(max(len(arguments), 4)), strings.Join(arguments, " "))
		total += lengths[i]
		for stem, count := range counts {
			index.postings[stem] = append(index.postings[stem], posting{i, count})
		}
	}
	for _, postings := range index.postings {
		inverseFrequency := math.Log(1 + (float64(len(tools)-len(postings))+0.5)/(float64(len(postings))+0.5))
		for i, p := range postings {
			postings[i].score = inverseFrequency * p.score / (p.score + saturation*(1-lengthWeight+lengthWeight*lengths[p.tool]*float64(len(tools))/total))
		}
	}
	return index
}

// Find lists the tools that have any of the query's words, the best first.
func (x *Index) Find(query string) []*adapters.Tool {
	scores, weights := make([]float64, len(x.tools)), x.computeTermWeights(query)
	var found []int
	for _, stem := range slices.Sorted(maps.Keys(weights)) {
		for _, p := range x.postings[stem] {
			if scores[p.tool] == 0 {
				found = append(found, p.tool)
			}
			scores[p.tool] += weights[stem] * p.score
		}
	}
	for _, i := range found {
		scores[i] *= x.computeCoverage(i, weights)
		if strings.EqualFold(x.tools[i].Name, strings.TrimSpace(query)) {
			scores[i] = math.Inf(1)
		}
	}
	slices.SortFunc(found, func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), a-b) })
	tools := make([]*adapters.Tool, len(found))
	for i, tool := range found {
		tools[i] = x.tools[tool]
	}
	return tools
}

// computeTermWeights gives the query's words and their families a weight each.
func (x *Index) computeTermWeights(query string) map[string]float64 {
	weights := map[string]float64{}
	for i, stem := range (stemmer{}).stemWords(query) {
		queryGroup, relatedGroup := 1.0, 0.6
		family, hasGroup := x.synonymGroups[stem]
		if i == 0 && family.isVerb { // "list orders" is not about lists
			queryGroup, relatedGroup = 0.2, 1
		}
		weights[stem] = max(weights[stem], queryGroup)
		if hasGroup {
			weights[family.key] = max(weights[family.key], relatedGroup)
		}
	}
	return weights
}

// computeCoverage favours a name that says nothing beyond the query: postOrder over postOrderCreateInvoice.
func (x *Index) computeCoverage(tool int, weights map[string]float64) float64 {
	unmatchedCount := 0.0
	for _, stem := range x.names[tool] {
		if weights[stem] == 0 && weights[x.synonymGroups[stem].key] == 0 {
			unmatchedCount++
		}
	}
	return 1 / (1 + 0.3*unmatchedCount)
}
